// The load generator behind `chord bench`.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "client/client.h"
#include "node/ring/basics.h"

namespace chord {

struct BenchOptions {
  uint64_t keys = 1'000'000;
  size_t value_bytes = 100;
  // Each client has one batch in flight.
  size_t clients = 8;
  size_t batch = 256;
  Duration duration = std::chrono::seconds(10);
};

enum class BenchPhase {
  kLoad,   // Writes every key once.
  kWrite,  // Overwrites uniformly random keys for the duration.
  kRead,   // Reads uniformly random keys for the duration, and checks each value.
  kClear,  // Deletes every key.
};

struct BenchResult {
  uint64_t operations = 0;
  double seconds = 0;
  // Of whole batches.
  double p50_ms = 0;
  double p99_ms = 0;

  double per_second() const { return static_cast<double>(operations) / seconds; }
};

// Uses only keys that start with `prefix`. Stops at the first operation that fails.
absl::StatusOr<BenchResult> RunBenchPhase(Client& client, const std::string& prefix,
                                          BenchPhase phase, const BenchOptions& options);

}  // namespace chord
