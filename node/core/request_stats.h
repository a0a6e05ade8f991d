#pragma once

#include <array>
#include <cstdint>

#include "node/replication/request.h"

namespace chord {

// What has become of the requests that clients sent to this node. These are plain counters, and
// latencies are differences between the clocks of two turns, so that counting costs next to
// nothing.
struct RequestStats {
  enum class Kind : uint8_t { kRead, kStaleRead, kWrite, kScan, kWatch };
  static constexpr size_t kKinds = static_cast<size_t>(Kind::kWatch) + 1;
  // A watch waits on purpose, so its latency says nothing.
  static constexpr size_t kTimedKinds = static_cast<size_t>(Kind::kWatch);

  enum class Ending : uint8_t {
    kOk,
    kNotFound,
    kConditionFailed,
    kInvalid,
    kUnavailable,
    kOverloaded,
    kUnknown
  };
  static constexpr size_t kEndings = static_cast<size_t>(Ending::kUnknown) + 1;

  template <int64_t... kLimits>
  struct Histogram {
    static constexpr std::array kUpperBounds{kLimits...};

    void Add(int64_t value, uint64_t times) {
      size_t bucket = 0;
      while (bucket < kUpperBounds.size() && value > kUpperBounds[bucket]) ++bucket;
      counts[bucket] += times;
      sum += value * times;
    }

    std::array<uint64_t, kUpperBounds.size() + 1> counts{};  // The last is for all above.
    uint64_t sum = 0;
  };
  using Microseconds =
      Histogram<100, 250, 500, 1'000, 2'500, 5'000, 10'000, 25'000, 50'000, 100'000, 250'000,
                500'000, 1'000'000, 2'500'000, 5'000'000, 10'000'000>;
  using Hops = Histogram<0, 1, 2, 3, 4, 6, 8, 12, 16>;

  // Each step of an update counts as a request, since front ends merge those on one key.
  void Count(const Request& request, const Result& result, Duration took);
  void Count(Kind kind, Outcome outcome, Duration took, uint32_t hops_taken, uint64_t times = 1);

  std::array<std::array<uint64_t, kEndings>, kKinds> ended{};
  std::array<Microseconds, kTimedKinds> latency;
  Hops hops;
  uint64_t from_peers = 0;  // Forwarded to this node, and so in none of the above.
};

}  // namespace chord
