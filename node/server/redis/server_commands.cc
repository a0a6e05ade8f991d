// What clients ask about the server: INFO, CONFIG GET and COMMAND.
#include "absl/strings/ascii.h"
#include "fmt/core.h"
#include "node/ring/limits.h"
#include "node/server/redis/command.h"
#include "node/server/redis/glob.h"

namespace chord::redis {
namespace {

using Kind = Command::Kind;

void Info(Call& call) {
  const Service& service = call.service;
  const std::pair<std::string, std::string> sections[] = {
      {"Server",
       fmt::format("redis_version:{}\r\nchordkv_version:" CHORD_VERSION "\r\nredis_mode:{}\r\n"
                   "arch_bits:64\r\ntcp_port:{}\r\nuptime_in_seconds:{}\r\n",
                   kRedisVersion, service.cluster() ? "cluster" : "standalone", service.port,
                   Millis(service.clock.now - service.started) / 1000)},
      {"Clients", fmt::format("connected_clients:{}\r\nmaxclients:{}\r\n", service.clients.size(),
                              kMaxClients)},
      {"Memory", "maxmemory:0\r\nmaxmemory_policy:noeviction\r\n"},
      {"Persistence", fmt::format("loading:{:d}\r\naof_enabled:1\r\n", service.member == nullptr)},
      {"Stats", fmt::format("total_connections_received:{}\r\ntotal_commands_processed:{}\r\n",
                            service.connections_received, service.commands_processed)},
      {"Replication", "role:master\r\nconnected_slaves:0\r\n"},
      {"Cluster", fmt::format("cluster_enabled:{:d}\r\n", service.cluster())},
  };
  std::string text;
  for (const auto& [title, lines] : sections) {
    bool wanted = call.args.size() == 1;
    for (size_t i = 1; i < call.args.size(); ++i) {
      wanted = wanted || call.Is(i, absl::AsciiStrToLower(title)) || call.Is(i, "all") ||
               call.Is(i, "default") || call.Is(i, "everything");
    }
    if (wanted) text += fmt::format("{}# {}\r\n{}", text.empty() ? "" : "\r\n", title, lines);
  }
  call.reply.Text(text);
}

// Redis's settings, with the values that come closest to how a node behaves.
void Config(Call& call) {
  constexpr size_t kMostPatterns = 64;
  if (!call.Is(1, "get") || call.args.size() > kMostPatterns) return call.UnknownSubcommand();
  if (call.args.size() < 3) return call.WrongArity("config|get");
  const std::pair<std::string_view, std::string> settings[] = {
      {"appendonly", "yes"},
      {"appendfsync", "always"},
      {"save", ""},
      {"databases", "1"},
      {"timeout", "0"},
      {"maxclients", std::to_string(kMaxClients)},
      {"maxmemory", "0"},
      {"maxmemory-policy", "noeviction"},
      {"notify-keyspace-events", ""},
      {"proto-max-bulk-len", std::to_string(kMaxValueBytes)},
      {"cluster-enabled", call.service.cluster() ? "yes" : "no"},
      {"cluster-require-full-coverage", "no"},
  };
  std::vector<Glob> patterns;
  for (const std::string_view pattern : call.args.subspan(2)) {
    if (pattern.size() <= Glob::kMaxBytes)
      patterns.emplace_back(absl::AsciiStrToLower(std::string(pattern)));
  }
  const auto wanted = [&](const auto& setting) {
    return absl::c_any_of(patterns, [&](const Glob& glob) { return glob.Matches(setting.first); });
  };
  call.reply.Map(absl::c_count_if(settings, wanted));
  for (const auto& setting : settings) {
    if (wanted(setting)) call.reply.Field(setting.first, setting.second);
  }
}

void DescribeKeys(const Command& command, Reply& reply) {
  reply.Map(3);
  reply.Bulk("flags");
  reply.Set(1);
  reply.Status(command.kind == Kind::kWrite ? "RW" : "RO");
  reply.Bulk("begin_search");
  reply.Map(2);
  reply.Field("type", "index");
  reply.Bulk("spec");
  reply.Map(1);
  reply.Field("index", 1);
  reply.Bulk("find_keys");
  reply.Map(2);
  reply.Field("type", "range");
  reply.Bulk("spec");
  reply.Map(3);
  reply.Field("lastkey", command.key_step == 0 ? 0 : -1);
  reply.Field("keystep", std::max(command.key_step, 1));
  reply.Field("limit", 0);
}

// How a cluster client should spread the command over the nodes, and combine their replies.
std::vector<std::string_view> TipsFor(const Command& command) {
  constexpr std::string_view kEverywhere = "request_policy:all_shards";
  if (command.kind == Kind::kWriteAll) return {kEverywhere, "response_policy:all_succeeded"};
  if (command.name == "dbsize") return {kEverywhere, "response_policy:agg_sum"};
  if (command.name == "keys") return {kEverywhere};
  if (command.name == "scan") return {"request_policy:special"};
  return {};
}

void Describe(const Command* command, Reply& reply) {
  if (command == nullptr) return reply.Null();
  const bool reads = command->kind == Kind::kRead || command->kind == Kind::kReadAll;
  const bool writes = command->kind == Kind::kWrite || command->kind == Kind::kWriteAll;
  const bool keys = command->has_keys();
  reply.Array(10);
  reply.Bulk(command->name);
  reply.Integer(command->arity);
  reply.Set(1);
  reply.Status(reads ? "readonly" : writes ? "write" : "fast");
  reply.Integer(keys ? 1 : 0);
  reply.Integer(command->key_step != 0 ? -1 : keys ? 1 : 0);
  reply.Integer(keys ? std::max(command->key_step, 1) : 0);
  reply.Set(1);
  reply.Status(reads ? "@read" : writes ? "@write" : "@fast");
  const std::vector<std::string_view> tips = TipsFor(*command);
  reply.Set(tips.size());
  for (const std::string_view tip : tips) reply.Bulk(tip);
  reply.Set(keys ? 1 : 0);
  if (keys) DescribeKeys(*command, reply);
  reply.Set(0);
}

void GetKeys(Call& call) {
  const Args args = call.args.subspan(2);
  const Command* command = FindCommand(args[0]);
  if (command == nullptr) return call.reply.Error("ERR Invalid command specified");
  if (!command->has_keys()) return call.reply.Error("ERR The command has no key arguments");
  if (!command->Takes(args.size())) {
    return call.reply.Error("ERR Invalid number of arguments specified for command");
  }
  std::vector<std::string_view> keys;
  command->ForEachKey(args, [&](std::string_view key) { keys.push_back(key); });
  call.reply.Array(keys.size());
  for (const std::string_view key : keys) call.reply.Bulk(key);
}

void DescribeCommands(Call& call) {
  constexpr size_t kMostNames = 1024;
  Reply& reply = call.reply;
  const size_t count = call.args.size();
  if (count == 1 || (count == 2 && (call.Is(1, "info") || call.Is(1, "list")))) {
    reply.Array(AllCommands().size());
    for (const Command& command : AllCommands()) {
      count == 2 && call.Is(1, "list") ? reply.Bulk(command.name) : Describe(&command, reply);
    }
  } else if (call.Is(1, "info") && count <= kMostNames) {
    reply.Array(count - 2);
    for (const std::string_view name : call.args.subspan(2)) Describe(FindCommand(name), reply);
  } else if (call.Is(1, "count") && count == 2) {
    reply.Integer(AllCommands().size());
  } else if (call.Is(1, "getkeys") && count > 2) {
    GetKeys(call);
  } else if (call.Is(1, "docs")) {
    reply.Map(0);
  } else {
    call.UnknownSubcommand();
  }
}

constexpr auto kServerCommands = std::to_array<Command>({
    {"info", -1, Kind::kLocal, Info},
    {"config", -2, Kind::kLocal, Config},
    {"command", -1, Kind::kLocal, DescribeCommands},
});

}  // namespace

std::span<const Command> ServerCommands() { return kServerCommands; }

}  // namespace chord::redis
