// Reads the string keys of one Redis server.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "tools/cli/key_value.h"
#include "tools/cli/redis_connection.h"

namespace chord {

// The keys that a ring can't hold.
struct LeftBehind {
  struct Group {
    uint64_t count = 0;
    // The first few, cut short if they are long.
    std::vector<std::string> examples;

    void Add(std::string_view key);
  };

  std::map<std::string, Group> by_type;
  Group oversized_keys;
  Group oversized_values;
};

// Visits each string key that exists throughout, at least once, until `visit` fails. A value and
// its deadline are read in one transaction.
absl::Status ReadRedisStrings(RedisConnection& redis, bool in_cluster, LeftBehind& left,
                              absl::FunctionRef<absl::Status(KeyValue)> visit);

}  // namespace chord
