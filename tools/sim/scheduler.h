#pragma once

#include <algorithm>
#include <functional>
#include <vector>

#include "node/ring/basics.h"

namespace chord::sim {

// Simulated time. Events at one time run in the order in which they were scheduled.
class Scheduler {
 public:
  Time now() const { return clock_.now; }
  const Clock& clock() const { return clock_; }

  void At(Time time, std::function<void()> event) {
    events_.push_back({std::max(time, now()), ++last_serial_, std::move(event)});
    std::push_heap(events_.begin(), events_.end(), Later);
  }
  void After(Duration delay, std::function<void()> event) { At(now() + delay, std::move(event)); }

  // Runs events until `done` or for `limit`. Returns whether it was done.
  template <typename Done>
  bool RunUntil(Duration limit, Done done) {
    const Time end = now() + limit;
    while (!done()) {
      if (events_.empty() || events_.front().time > end) {
        clock_.now = end;
        return false;
      }
      std::pop_heap(events_.begin(), events_.end(), Later);
      const Event event = std::move(events_.back());
      events_.pop_back();
      clock_.now = event.time;
      event.run();
    }
    return true;
  }
  void RunFor(Duration duration) {
    RunUntil(duration, [] { return false; });
  }

 private:
  struct Event {
    Time time;
    uint64_t serial;
    std::function<void()> run;
  };
  static constexpr auto Later = [](const Event& a, const Event& b) {
    return std::tie(a.time, a.serial) > std::tie(b.time, b.serial);
  };

  // Nodes take a time of zero for the distant past.
  Clock clock_{.now = Time(std::chrono::hours(1))};
  uint64_t last_serial_ = 0;
  std::vector<Event> events_;
};

}  // namespace chord::sim
