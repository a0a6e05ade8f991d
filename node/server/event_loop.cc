#include "node/server/event_loop.h"

namespace chord {

EventLoop::EventLoop(std::unique_ptr<grpc::ServerCompletionQueue> queue, Clock& clock)
    : queue_(std::move(queue)), clock_(clock) {
  clock_.now = MonotonicNow();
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
  Completion* completion = NextCompletion(*queue_, wake - MonotonicNow(), ok);
  clock_.now = MonotonicNow();
  while (completion != nullptr) {
    (*completion)(ok);
    if (MonotonicNow() - clock_.now > kLongestTurn) return;
    completion = NextCompletion(*queue_, Duration(), ok);
  }
}

void EventLoop::RunDeferred() {
  for (const std::function<void()>& work : std::exchange(deferred_, {})) work();
}

}  // namespace chord
