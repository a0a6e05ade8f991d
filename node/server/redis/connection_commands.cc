// What clients send about their own connection.
#include "fmt/core.h"
#include "node/server/redis/command.h"

namespace chord::redis {
namespace {

// It goes into CLIENT LIST, where spaces and line ends have a meaning.
bool SetLabel(Call& call, std::string_view what, std::string_view text, std::string& label) {
  constexpr size_t kLongest = 1024;
  if (text.size() > kLongest) {
    call.reply.Error(fmt::format("ERR {} may have {} bytes at most", what, kLongest));
  } else if (absl::c_any_of(text, [](char c) { return c < '!' || c > '~'; })) {
    call.reply.Error(
        fmt::format("ERR {} cannot contain spaces, newlines or special characters.", what));
  } else {
    label = text;
    return true;
  }
  return false;
}

// Without a password it takes any for the default user, as Redis does.
bool Authenticate(Call& call, std::string_view user, std::string_view password) {
  const auto& check = call.service.check_password;
  if (user == "default" && (!check || check(call.client, password))) {
    call.client.authenticated = true;
    return true;
  }
  call.reply.Error("WRONGPASS invalid username-password pair or user is disabled.");
  return false;
}

void Auth(Call& call) {
  if (call.args.size() > 3) return call.reply.Error(kSyntaxError);
  if (call.args.size() == 2 && !call.service.check_password) {
    return call.reply.Error(
        "ERR AUTH <password> called without any password configured for the default user. Are you "
        "sure your configuration is correct?");
  }
  const std::string_view user = call.args.size() == 3 ? call.args[1] : "default";
  if (Authenticate(call, user, call.args.back())) call.reply.Ok();
}

void Hello(Call& call) {
  ClientState& client = call.client;
  const std::optional<int64_t> version = call.args.size() > 1 ? ParseInteger(call.args[1])
                                         : client.resp3       ? 3
                                                              : 2;
  if (!version) return call.reply.Error("ERR Protocol version is not an integer or out of range");
  if (*version != 2 && *version != 3)
    return call.reply.Error("NOPROTO unsupported protocol version");
  std::optional<std::string_view> name;
  for (size_t i = 2; i < call.args.size(); i += 2) {
    if (call.Is(i, "auth") && i + 2 < call.args.size()) {
      if (!Authenticate(call, call.args[i + 1], call.args[i + 2])) return;
      ++i;
    } else if (call.Is(i, "setname") && i + 1 < call.args.size()) {
      name = call.args[i + 1];
    } else {
      return call.reply.Error(
          fmt::format("ERR Syntax error in HELLO option '{}'", call.args[i].substr(0, 128)));
    }
  }
  if (!client.authenticated) {
    return call.reply.Error(
        "NOAUTH HELLO must be called with the client already authenticated, otherwise the HELLO "
        "AUTH <user> <pass> option can be used to authenticate the client and select the RESP "
        "protocol version at the same time");
  }
  if (name && !SetLabel(call, "Client names", *name, client.name)) return;
  Reply& reply = call.reply;
  reply.set_resp3(client.resp3 = *version == 3);
  reply.Map(7);
  reply.Field("server", "redis");
  reply.Field("version", kRedisVersion);
  reply.Field("proto", *version);
  reply.Field("id", client.id);
  reply.Field("mode", call.service.cluster() ? "cluster" : "standalone");
  reply.Field("role", "master");
  reply.Bulk("modules");
  reply.Array(0);
}

void Ping(Call& call) {
  if (call.args.size() > 2) return call.WrongArity();
  call.args.size() == 1 ? call.reply.Status("PONG") : call.reply.Bulk(call.args[1]);
}

void Select(Call& call) {
  const std::optional<int64_t> index = ParseInteger(call.args[1]);
  if (!index) return call.reply.Error(kNotAnInteger);
  *index == 0 ? call.reply.Ok() : call.reply.Error("ERR DB index is out of range");
}

template <bool ClientState::* kSetting, bool kValue>
void Switch(Call& call) {
  call.client.*kSetting = kValue;
  call.reply.Ok();
}

std::string Describe(const ClientState& client) {
  return fmt::format(
      "id={} addr={} name={} flags={} db=0 user=default resp={} lib-name={} lib-ver={}\n",
      client.id, client.address, client.name, client.stale_reads ? "r" : "N", client.resp3 ? 3 : 2,
      client.library, client.library_version);
}

void SetInfo(Call& call) {
  const bool name = call.Is(2, "lib-name");
  if (!name && !call.Is(2, "lib-ver")) {
    return call.reply.Error(
        fmt::format("ERR Unrecognized option '{}'", call.args[2].substr(0, 128)));
  }
  if (SetLabel(call, call.args[2], call.args[3],
               name ? call.client.library : call.client.library_version)) {
    call.reply.Ok();
  }
}

void Client(Call& call) {
  const auto is = [&](std::string_view word, size_t count) {
    return call.Is(1, word) && call.args.size() == count;
  };
  if (is("id", 2)) return call.reply.Integer(call.client.id);
  if (is("info", 2)) return call.reply.Text(Describe(call.client));
  if (is("setinfo", 4)) return SetInfo(call);
  if (is("getname", 2)) {
    return call.client.name.empty() ? call.reply.Null() : call.reply.Bulk(call.client.name);
  }
  if (is("setname", 3)) {
    if (SetLabel(call, "Client names", call.args[2], call.client.name)) call.reply.Ok();
  } else if (is("list", 2)) {
    std::string lines;
    for (const auto& [id, client] : call.service.clients) lines += Describe(*client);
    call.reply.Text(lines);
  } else {
    call.UnknownSubcommand();
  }
}

constexpr auto kLocal = Command::Kind::kLocal;

constexpr auto kConnectionCommands = std::to_array<Command>({
    {"hello", -1, kLocal, Hello},
    {"auth", -2, kLocal, Auth},
    {"ping", -1, kLocal, Ping},
    {"echo", 2, kLocal, [](Call& call) { call.reply.Bulk(call.args[1]); }},
    {"select", 2, kLocal, Select},
    {"quit", -1, kLocal, Switch<&ClientState::quit, true>},
    {"client", -2, kLocal, Client},
    {"readonly", 1, kLocal, Switch<&ClientState::stale_reads, true>},
    {"readwrite", 1, kLocal, Switch<&ClientState::stale_reads, false>},
});

}  // namespace

std::span<const Command> ConnectionCommands() { return kConnectionCommands; }

}  // namespace chord::redis
