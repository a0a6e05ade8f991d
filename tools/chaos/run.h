#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "node/ring/basics.h"

namespace chord::chaos {

struct RunOptions {
  uint64_t seed = 1;
  Duration duration = std::chrono::seconds(60);
  size_t nodes = 5;
  size_t clients = 8;
  std::string partitioner = "hash";
  std::vector<std::string> faults;  // All kinds if empty.
  std::filesystem::path out = "chord-chaos-out";
};

// Runs a ring under load and faults, heals it, checks the history, and writes the report, the
// history and the nodes' logs to `out`. Returns whether it passed, or why it couldn't run.
// SIGINT and SIGTERM end the faults early; the rest still happens.
absl::StatusOr<bool> RunChaos(const RunOptions& options);

}  // namespace chord::chaos
