#pragma once

#include <vector>

#include "node/ring/basics.h"
#include "node/ring/position.h"

namespace chord {

// Finds the keys that get a large part of a node's requests, from a sample of them. Under an even
// load there are none, and then a request costs only a countdown.
class HotKeys {
 public:
  struct Key {
    Position position;
    uint64_t hash = 0;
    // In this period. A large value counts as many requests toward `work`.
    uint64_t work = 0;
    uint64_t requests = 0;
    uint64_t requests_per_second = 0;  // From clients, in the last period.
    bool hot = false;
  };

  HotKeys(const Clock& clock, Random& random, uint64_t least_work)
      : clock_(clock), random_(random), least_work_(least_work), period_started_(clock.now) {}

  void Note(PositionView position, size_t bytes, bool from_client) {
    if (bytes >= kBytesAlwaysSampled || --countdown_ == 0) Sample(position, bytes, from_client);
  }
  bool IsHot(PositionView position) const {
    return (hot_heads_ >> Head(position) % 61 & 1) != 0 && Find(position);
  }
  void Tick();

  const std::vector<Key>& keys() const { return keys_; }

 private:
  static constexpr size_t kBytesAlwaysSampled = 64 << 10;

  void Sample(PositionView position, size_t bytes, bool from_client);
  bool Find(PositionView position) const;
  void Judge(Key& key);

  const Clock& clock_;
  Random& random_;
  const uint64_t least_work_;  // Of a hot key, in a period.
  uint32_t countdown_ = 1;
  uint64_t hot_heads_ = 0;  // A filter of the hot positions.
  std::vector<Key> keys_;
  uint64_t work_ = 0;
  Time period_started_;
};

}  // namespace chord
