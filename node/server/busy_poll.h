#pragma once

#include <algorithm>

#include "node/ring/basics.h"

namespace chord {

// Decides how long a thread looks for its next event before it sleeps. Waking it costs more than a
// request does, but looking pays only while events come close together and a core is to spare.
class BusyPoll {
 public:
  Duration Budget(Time now) const {
    return short_waits_ >= kShortWaitsNeeded && now >= paused_until_ ? kLongest : Duration();
  }

  void OnWaited(Duration waited) {
    short_waits_ =
        waited < kLongest ? std::min(short_waits_ + 1, 4 * kShortWaitsNeeded) : short_waits_ / 2;
  }

  // A thread that gives way to others, or runs out of its quota, isn't woken by an event as a
  // sleeper is. The pause keeps the time that is lost so to a twentieth.
  void OnGaveWay(Time since, Time now) {
    if (now - since > kLongAbsence)
      paused_until_ = now + std::min(20 * (now - since), kLongestPause);
  }

 private:
  static constexpr Duration kLongest{1000};
  static constexpr Duration kLongAbsence = std::chrono::milliseconds(1);
  static constexpr Duration kLongestPause = std::chrono::seconds(2);
  // More than an idle node's bursts of pings have.
  static constexpr int kShortWaitsNeeded = 16;

  int short_waits_ = 0;
  Time paused_until_;
};

}  // namespace chord
