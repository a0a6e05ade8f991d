// Finds the servers that hold a Redis's keys.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "tools/cli/redis_connection.h"

namespace chord {

struct RedisSurvey {
  // The one server, or each master of a cluster.
  std::vector<RedisLogin> servers;
  // Each master's slots, by its id; empty without a cluster.
  std::map<std::string, std::string> slots;
  // Of all servers together.
  std::map<uint32_t, uint64_t> keys_by_database;
};

// Fails for a cluster unless all masters answer, they have all slots, and no slot is moving.
absl::StatusOr<RedisSurvey> SurveyRedis(const RedisLogin& login, std::chrono::milliseconds timeout);

}  // namespace chord
