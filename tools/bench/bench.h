// The load generator behind `chord bench` and `chord-load`.
#pragma once

#include <atomic>

#include "absl/status/statusor.h"
#include "node/ring/basics.h"
#include "tools/bench/driver.h"

namespace chord {

struct BenchOptions {
  uint64_t keys = 1'000'000;
  size_t value_bytes = 100;
  // Each client has one batch in flight.
  size_t clients = 8;
  size_t batch = 256;
  Duration duration = std::chrono::seconds(10);
  // Keys are drawn by Zipf's law, with exponent 1, instead of uniformly.
  bool skewed = false;
  // A batch that fails is counted and sent again, instead of ending the phase.
  bool retry = false;
  // If set, it can end the duration early.
  const std::atomic<bool>* stop = nullptr;
};

enum class BenchPhase {
  // Of every key, once.
  kLoad,
  kClear,
  // Of random keys, for the duration.
  kWrite,
  kRead,
  kExpiring,  // Writes with a short time-to-live.
  kChurn,     // As many deletes as writes.
  // YCSB's mixes. Its C is kRead.
  kYcsbA,  // Half are reads, and half writes.
  kYcsbB,  // 95% are reads.
  kYcsbE,  // 95% are short scans, and the rest writes.
  kYcsbF,  // Half of the reads are followed by a write of their key.
};

struct BenchResult {
  uint64_t operations = 0;
  uint64_t failures = 0;
  double seconds = 0;
  // Of whole batches, with their retries.
  double p50_ms = 0;
  double p99_ms = 0;
  double longest_ms = 0;

  double per_second() const { return static_cast<double>(operations) / seconds; }
};

absl::StatusOr<BenchResult> RunBenchPhase(Driver& driver, BenchPhase phase,
                                          const BenchOptions& options);

}  // namespace chord
