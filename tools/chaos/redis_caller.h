#pragma once

#include <optional>
#include <string>
#include <vector>

#include "client/client.h"
#include "tools/cli/redis_connection.h"

namespace chord::chaos {

// Runs operations as a pipeline of Redis commands, and gives the statuses that the library would.
// It stays with one node until a command fails there, and resends nothing.
class RedisCaller {
 public:
  RedisCaller(std::vector<std::string> addresses, size_t first, std::chrono::milliseconds timeout)
      : addresses_(std::move(addresses)), next_(first), timeout_(timeout) {}

  // Takes gets, deletes, increments, and puts that are plain, IfAbsent or IfValue.
  std::vector<OpResult> Run(const std::vector<Op>& ops);

 private:
  // To the next node that takes a connection.
  absl::Status Connect();

  const std::vector<std::string> addresses_;
  size_t next_;
  const std::chrono::milliseconds timeout_;
  std::optional<RedisConnection> connection_;
};

}  // namespace chord::chaos
