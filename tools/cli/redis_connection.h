// A client's connection to a Redis server, on hiredis.
#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "node/rpc/address.h"

struct redisContext;
struct redisReply;

namespace chord {

// Whether it starts with a scheme, of any kind, and "://".
bool IsUrl(const std::string& text);

struct RedisLogin {
  Address address;
  std::string user;
  std::optional<std::string> password;
  uint32_t database = 0;

  // From redis://[USER@]HOST[:PORT][/DB]. The password is the first line of `password_file` or, if
  // that is empty, $REDISCLI_AUTH. Errors never quote the URL, in case a password is in it.
  static absl::StatusOr<RedisLogin> From(const std::string& url, const std::string& password_file);
};

// Every failure is Unavailable, and names the server.
class RedisConnection {
 public:
  using Reply = std::unique_ptr<redisReply, void (*)(void*)>;
  using Command = absl::Span<const std::string_view>;

  // Logs in and selects the database. `timeout` bounds each silence of the server.
  static absl::StatusOr<RedisConnection> Open(const RedisLogin& login,
                                              std::chrono::milliseconds timeout);

  // Commands are pipelined until the next Receive.
  void Send(Command command);
  // The next reply, which may be an error.
  absl::StatusOr<Reply> Receive();
  // The next reply, if it is of this REDIS_REPLY_ type.
  absl::StatusOr<Reply> Receive(int type);
  // For a command that is answered with a string.
  absl::StatusOr<std::string> AskText(Command command);

  // "Redis at HOST:PORT", and then `what`.
  absl::Status Failure(std::string_view what) const;
  // Describes an error, or a reply of the wrong shape.
  absl::Status Unexpected(const redisReply& reply) const;

 private:
  using Context = std::unique_ptr<redisContext, void (*)(redisContext*)>;

  RedisConnection(Context context, std::string address)
      : context_(std::move(context)), address_(std::move(address)) {}
  absl::Status LogIn(const std::string& user, const std::string& password);

  Context context_;
  std::string address_;
};

// Of a string, a status or an error; otherwise empty.
std::string_view TextOf(const redisReply& reply);

}  // namespace chord
