#include "tools/cli/redis_connection.h"

#include <hiredis.h>

#include <csignal>

#include "absl/container/inlined_vector.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/time/time.h"
#include "fmt/core.h"
#include "node/storage/file.h"
#include "re2/re2.h"
#include "tools/cli/json_lines.h"

namespace chord {
namespace {

constexpr std::string_view kHowToGivePassword =
    "give the password with --password-file or REDISCLI_AUTH";

absl::StatusOr<std::optional<std::string>> ReadPassword(const std::string& path) {
  constexpr size_t kLongest = 64 << 10;
  if (path.empty()) {
    const char* password = std::getenv("REDISCLI_AUTH");
    return password == nullptr || *password == '\0' ? std::nullopt
                                                    : std::optional<std::string>(password);
  }
  std::ifstream file;
  const absl::StatusOr<std::istream*> input = OpenInput(path, file);
  if (!input.ok()) return input.status();
  LineReader lines(**input, kLongest);
  if (lines.Next().value_or(false)) return lines.line();
  return absl::InvalidArgumentError(fmt::format("{} must hold the password, on one line", path));
}

}  // namespace

bool IsUrl(const std::string& text) {
  return RE2::PartialMatch(text, "^[[:alpha:]][[:alnum:]+]*://");
}

absl::StatusOr<RedisLogin> RedisLogin::From(const std::string& url,
                                            const std::string& password_file) {
  if (absl::StartsWithIgnoreCase(url, "rediss://")) {
    return absl::InvalidArgumentError(
        "TLS to Redis (rediss://) is not supported; use a port without TLS, or a tunnel such as "
        "stunnel");
  }
  const absl::Status malformed =
      absl::InvalidArgumentError("the URL must be redis://[USER@]HOST[:PORT][/DB]");
  RedisLogin login;
  std::string host;
  std::string port;
  std::string database;
  if (!RE2::FullMatch(url, R"((?i)redis://(?:(.*)@)?(\[[^\]]*\]|[^:/]*)(?::(\d+))?(?:/(\d*))?)",
                      &login.user, &host, &port, &database)) {
    return malformed;
  }
  if (absl::StrContains(login.user, ':')) {
    return absl::InvalidArgumentError(fmt::format(
        "other users of this machine can see a password in the URL; {}", kHowToGivePassword));
  }
  absl::StatusOr<Address> address = Address::Parse(host + ":" + (port.empty() ? "6379" : port));
  if (!address.ok() || (!database.empty() && !absl::SimpleAtoi(database, &login.database)))
    return malformed;
  login.address = std::move(*address);

  absl::StatusOr<std::optional<std::string>> password = ReadPassword(password_file);
  if (!password.ok()) return password.status();
  login.password = std::move(*password);
  return login;
}

absl::StatusOr<RedisConnection> RedisConnection::Open(const RedisLogin& login,
                                                      std::chrono::milliseconds timeout) {
  std::signal(SIGPIPE, SIG_IGN);  // hiredis writes without MSG_NOSIGNAL.
  const timeval limit = absl::ToTimeval(absl::FromChrono(timeout));
  RedisConnection redis(
      {redisConnectWithTimeout(login.address.host.c_str(), login.address.port, limit), redisFree},
      login.address.ToString());
  redisContext* const context = redis.context_.get();
  if (context == nullptr) throw std::bad_alloc();
  if (context->err != 0 || redisSetTimeout(context, limit) != REDIS_OK)
    return redis.Failure(fmt::format("can't be reached ({})", context->errstr));

  // A user without a password takes any.
  if (login.password || !login.user.empty()) {
    CHORD_RETURN_IF_ERROR(redis.LogIn(login.user, login.password.value_or("")));
  }
  if (login.database != 0) {
    redis.Send({"SELECT", std::to_string(login.database)});
    CHORD_RETURN_IF_ERROR(redis.Receive(REDIS_REPLY_STATUS).status());
  }
  return redis;
}

// The server's words aren't passed on, since they may quote the password.
absl::Status RedisConnection::LogIn(const std::string& user, const std::string& password) {
  user.empty() ? Send({"AUTH", password}) : Send({"AUTH", user, password});
  const absl::StatusOr<Reply> reply = Receive();
  if (!reply.ok()) return reply.status();
  if ((*reply)->type != REDIS_REPLY_ERROR) return absl::OkStatus();
  const std::string error(TextOf(**reply));
  if (error.starts_with("DENIED")) return Unexpected(**reply);  // Its greeting in protected mode.
  // $REDISCLI_AUTH may be meant for another server.
  if (RE2::PartialMatch(error, "without any password configured|no password is set"))
    return absl::OkStatus();
  return Failure(fmt::format("refused the user or the password; name the user in the URL, and {}",
                             kHowToGivePassword));
}

void RedisConnection::Send(Command command) {
  absl::InlinedVector<const char*, 4> words;
  absl::InlinedVector<size_t, 4> sizes;
  for (const std::string_view word : command) {
    words.push_back(word.data());
    sizes.push_back(word.size());
  }
  if (redisAppendCommandArgv(context_.get(), static_cast<int>(words.size()), words.data(),
                             sizes.data()) != REDIS_OK) {
    throw std::bad_alloc();
  }
}

absl::StatusOr<RedisConnection::Reply> RedisConnection::Receive() {
  void* reply = nullptr;
  if (redisGetReply(context_.get(), &reply) == REDIS_OK)
    return Reply(static_cast<redisReply*>(reply), freeReplyObject);
  if (context_->err == REDIS_ERR_PROTOCOL) return Failure("doesn't speak the Redis protocol");
  if (context_->err != REDIS_ERR_EOF && errno == EAGAIN) return Failure("doesn't answer");
  return Failure(fmt::format("broke off the connection ({})", context_->errstr));
}

absl::StatusOr<RedisConnection::Reply> RedisConnection::Receive(int type) {
  absl::StatusOr<Reply> reply = Receive();
  if (reply.ok() && (*reply)->type != type) return Unexpected(**reply);
  return reply;
}

absl::StatusOr<std::string> RedisConnection::AskText(Command command) {
  Send(command);
  const absl::StatusOr<Reply> reply = Receive(REDIS_REPLY_STRING);
  if (!reply.ok()) return reply.status();
  return std::string(TextOf(**reply));
}

absl::Status RedisConnection::Failure(std::string_view what) const {
  return absl::UnavailableError(fmt::format("Redis at {} {}", address_, what));
}

absl::Status RedisConnection::Unexpected(const redisReply& reply) const {
  if (reply.type != REDIS_REPLY_ERROR) return Failure("gave an answer that Redis doesn't give");
  const std::string error(TextOf(reply));
  if (error.starts_with("NOAUTH"))
    return Failure(fmt::format("needs a password; {}", kHowToGivePassword));
  if (error.starts_with("MOVED") || error.starts_with("ASK"))
    return Failure("has given up a slot, since its cluster is being resharded or has failed over");
  return Failure("answered: " + OneLine(error));
}

std::string_view TextOf(const redisReply& reply) { return {reply.str, reply.len}; }

}  // namespace chord
