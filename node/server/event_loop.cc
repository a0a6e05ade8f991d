#include "node/server/event_loop.h"

#include <asio.hpp>
#include <thread>

#include "absl/container/inlined_vector.h"

namespace chord {
namespace {

// However much keeps arriving, the node must get its turn to answer.
constexpr std::chrono::milliseconds kLongestGathering{2};

}  // namespace

struct EventLoop::Io {
  asio::io_context context{1};
  asio::executor_work_guard<asio::io_context::executor_type> work = asio::make_work_guard(context);
  asio::steady_timer timer{context};
};

EventLoop::EventLoop(std::unique_ptr<grpc::ServerCompletionQueue> queue, bool may_poll)
    : queue_(std::move(queue)), io_(std::make_unique<Io>()), may_poll_(may_poll) {
  SetClock();
}

EventLoop::~EventLoop() = default;

asio::io_context& EventLoop::io() { return io_->context; }

void EventLoop::SetClock() {
  clock_ = {.now = MonotonicNow(),
            .wall = Millis(std::chrono::duration_cast<Duration>(
                std::chrono::system_clock::now().time_since_epoch()))};
  if (hooks_ != nullptr && hooks_->on_clock_set) hooks_->on_clock_set();
}

void EventLoop::ServeQueue() {
  std::thread([this] {
    bool ok = false;
    for (void* tag = nullptr; queue_->Next(&tag, &ok);) {
      const Time until = MonotonicNow() + kLongestGathering;
      absl::InlinedVector<std::pair<Completion*, bool>, 4> completions;
      for (auto* completion = static_cast<Completion*>(tag); completion != nullptr;) {
        completions.emplace_back(completion, ok);
        completion = MonotonicNow() < until ? NextCompletion(*queue_, Duration(), ok) : nullptr;
      }
      Dispatch([completions = std::move(completions)] {
        for (const auto& [completion, succeeded] : completions) (*completion)(succeeded);
      });
    }
  }).detach();
}

void EventLoop::RunUntil(const std::function<bool()>& done, const Hooks& hooks) {
  hooks_ = &hooks;
  done_ = &done;
  for (FinishTurn(); !done(); FinishTurn()) {
    home_is_awake_ = false;
    home_turn_.unlock();
    AwaitHandler();
    while (MonotonicNow() - clock_.now < kLongestGathering && io_->context.poll_one() > 0) {
    }
  }
  hooks_ = nullptr;
}

void EventLoop::AwaitHandler() {
  const Time began = MonotonicNow();
  const Time until = began + (may_poll_ ? busy_poll_.Budget(began) : Duration());
  Time now = began;
  while (now < until && io_->context.poll_one() == 0) {
    std::this_thread::yield();
    const Time before = std::exchange(now, MonotonicNow());
    busy_poll_.OnGaveWay(before, now);
  }
  if (now >= until) io_->context.run_one();
  Enter();
  busy_poll_.OnWaited(clock_.now - began);
}

void EventLoop::Enter() {
  if (home_turn_.owns_lock()) return;
  home_is_awake_ = true;
  home_turn_.lock();
  SetClock();
}

void EventLoop::Post(std::function<void()> work) {
  {
    const std::lock_guard lock(posted_mutex_);
    posted_.push_back(std::move(work));
  }
  WakeHome();
}

void EventLoop::Dispatch(std::function<void()> work) {
  std::unique_lock turn(turn_, std::defer_lock);
  if (home_is_awake_ || !turn.try_lock()) return Post(std::move(work));
  SetClock();
  {
    // Behind what this thread has posted before.
    const std::lock_guard lock(posted_mutex_);
    posted_.push_back(std::move(work));
  }
  FinishTurn();
  if ((*done_)()) WakeHome();
}

void EventLoop::WakeHome() {
  if (!wake_is_posted_.exchange(true))
    asio::post(io_->context, [this] { wake_is_posted_ = false; });
}

void EventLoop::FinishTurn() {
  {
    const std::lock_guard lock(posted_mutex_);
    running_.swap(posted_);
  }
  for (std::function<void()>& work : running_) std::exchange(work, nullptr)();
  running_.clear();
  hurry_ = false;
  WakeAt(hooks_->advance());
  running_.swap(deferred_);
  for (const std::function<void()>& work : running_) work();
  running_.clear();
  if (hurry_ || !deferred_.empty()) WakeHome();
}

void EventLoop::WakeAt(Time time) {
  if (time >= wake_at_) return;
  wake_at_ = time;
  io_->timer.expires_after(time - MonotonicNow());
  io_->timer.async_wait([this](std::error_code cancelled) {
    Enter();
    if (!cancelled) wake_at_ = Time::max();
  });
}

void EventLoop::After(Duration delay, std::function<void()> work) {
  const auto timer = std::make_shared<asio::steady_timer>(io_->context, delay);
  timer->async_wait([this, timer, work = std::move(work)](std::error_code) {
    Enter();
    work();
  });
}

}  // namespace chord
