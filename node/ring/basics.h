// The vocabulary of all pure layers: node ids, time and randomness as plain values.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/container/inlined_vector.h"

// An invariant. It is checked in every build: a node that has broken one must not go on voting.
#define CHORD_CHECK(condition) \
  ((condition) ? void() : ::chord::CheckFailed(#condition, __FILE__, __LINE__))

namespace chord {

[[noreturn]] void CheckFailed(const char* condition, const char* file, int line);

enum class NodeId : uint64_t { kNone = 0 };
constexpr uint64_t Raw(NodeId id) { return std::to_underlying(id); }

// Node ids and ring uids print as 16 hexadecimal digits.
std::string Hex(uint64_t number);
inline std::string Hex(NodeId id) { return Hex(Raw(id)); }

using NodeList = absl::InlinedVector<NodeId, 4>;
inline bool Contains(const NodeList& nodes, NodeId id) { return absl::c_linear_search(nodes, id); }

// What a node has seen of a peer.
enum class Health : uint8_t { kUnknown, kUp, kDown };

using Duration = std::chrono::microseconds;

// Milliseconds since 1970, in which keys' deadlines are given.
using UnixMs = int64_t;
inline constexpr UnixMs kNever = INT64_MAX;

// As set by whoever drives the node.
struct Clock {
  using Time = std::chrono::time_point<Clock, Duration>;
  Time now;         // Monotonic. It paces retries and never decides safety.
  UnixMs wall = 0;  // May be wrong, so only the RingClock reads it.
};
using Time = Clock::Time;

inline int64_t Millis(Duration duration) {
  return std::chrono::duration_cast<std::chrono::milliseconds>(duration).count();
}

// When one that must answer within `left` gives up: a little sooner, so that a clean refusal still
// gets back in time.
inline Duration LessReturnTrip(Duration left) {
  return left - std::min<Duration>(left / 4, std::chrono::milliseconds(200));
}

// SplitMix64. Unlike the standard distributions and Abseil's generators, it gives the same numbers
// for a seed on every platform and in every run.
class Random {
 public:
  explicit Random(uint64_t seed) : state_(seed) {}

  static uint64_t Mix(uint64_t z) {
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
    z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
    return z ^ (z >> 31);
  }

  uint64_t Next() { return Mix(state_ += 0x9e3779b97f4a7c15); }
  uint64_t NonZero() { return std::max<uint64_t>(Next(), 1); }
  uint64_t Below(uint64_t bound) { return Next() % bound; }
  double Fraction() { return static_cast<double>(Next() >> 11) * 0x1p-53; }
  bool Chance(double probability) { return Fraction() < probability; }
  Duration Between(Duration low, Duration high) {
    return low + Duration(Below((high - low).count() + 1));
  }

 private:
  uint64_t state_;
};

}  // namespace chord
