#pragma once

#include <optional>
#include <vector>

#include "node/replication/ring_view.h"
#include "node/ring/basics.h"

namespace chord {

// The time by which keys expire: what most of the clocks that a node can see agree on. That is
// normally its own wall clock. One that steps, or was wrong from the start, is outvoted, and time
// goes on by the monotonic clock meanwhile.
//
// Each clock is kept as its offset from this node's monotonic one.
class RingClock {
 public:
  explicit RingClock(const Clock& clock);

  // Must be called before anything else in each turn.
  void Advance();
  // `alone` says that there is no peer to ask.
  void set_alone(bool alone) { alone_ = alone; }
  void OnSample(NodeId peer, Time asked_at, UnixMs wall);

  RingTime Now() const;
  // Whether it is worth pinging peers for their time.
  bool wants_samples() const { return !alone_ && samples_.size() < 2 && (stepped_ || !agreed_); }
  bool disputed() const { return !agreed_ && !samples_.empty(); }
  int64_t skew_ms() const { return own_ - offset_; }

 private:
  struct Sample {
    NodeId peer;
    int64_t offset;
    Time at;
  };

  int64_t MonotonicMs() const { return Millis(clock_.now.time_since_epoch()); }
  std::optional<int64_t> Majority() const;

  const Clock& clock_;
  Time last_turn_;
  Time sampling_since_;
  int64_t own_;
  int64_t offset_;  // The last that was agreed on, or else this node's own at its start.
  bool agreed_ = false;
  bool stepped_ = false;
  bool alone_ = false;
  // Of the peers heard since the last agreement.
  int64_t lowest_ = INT64_MAX;
  int64_t highest_ = INT64_MIN;
  std::vector<Sample> samples_;  // Oldest first.
};

}  // namespace chord
