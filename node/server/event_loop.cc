#include "node/server/event_loop.h"

namespace chord {

EventLoop::EventLoop(std::unique_ptr<grpc::ServerCompletionQueue> queue, Clock& clock)
    : queue_(std::move(queue)), clock_(clock) {
  SetClock();
}

void EventLoop::SetClock() {
  clock_ = {.now = MonotonicNow(),
            .wall = Millis(std::chrono::duration_cast<Duration>(
                std::chrono::system_clock::now().time_since_epoch()))};
  if (on_clock_set) on_clock_set();
}

void EventLoop::Post(std::function<void()> work) {
  {
    const std::lock_guard lock(mutex_);
    posted_.push_back(std::move(work));
    if (posted_.size() > 1) return;
  }
  alarm_.Set(queue_.get(), gpr_inf_past(GPR_CLOCK_MONOTONIC), &on_alarm_);
}

void EventLoop::RunPosted() {
  std::vector<std::function<void()>> posted;
  {
    const std::lock_guard lock(mutex_);
    posted.swap(posted_);
  }
  for (std::function<void()>& work : posted) std::exchange(work, nullptr)();
}

void EventLoop::Poll(Time wake) {
  // However much keeps arriving, the node must get its turn to answer.
  constexpr std::chrono::milliseconds kLongestTurn{2};
  bool ok = false;
  Completion* completion = NextCompletion(
      *queue_, hurry_ || !deferred_.empty() ? Duration() : wake - MonotonicNow(), ok);
  SetClock();
  while (completion != nullptr) {
    (*completion)(ok);
    if (MonotonicNow() - clock_.now > kLongestTurn) return;
    completion = NextCompletion(*queue_, Duration(), ok);
  }
}

void EventLoop::RunDeferred() {
  hurry_ = false;
  for (const std::function<void()>& work : std::exchange(deferred_, {})) work();
}

}  // namespace chord
