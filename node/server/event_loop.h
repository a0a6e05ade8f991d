#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "grpcpp/completion_queue.h"
#include "node/ring/basics.h"
#include "node/rpc/channel.h"
#include "node/server/busy_poll.h"

namespace asio {
class io_context;
}

namespace chord {

// Runs the node and its front ends in turns, one at a time. Whatever arrives together is handled in
// one turn, which is where batching comes from. "On the loop" means in a turn.
//
// Waking a thread takes longer than most turns do. So while the loop's home thread, which waits on
// the sockets, has nothing to do, a thread that brings work takes the turn itself.
class EventLoop {
 public:
  struct Hooks {
    std::function<void()> on_clock_set;
    // Ends each turn, and says by when the next is due.
    std::function<Time()> advance;
  };

  // The calling thread is its home, and is on the loop except inside RunUntil.
  EventLoop(std::unique_ptr<grpc::ServerCompletionQueue> queue, bool may_poll);
  ~EventLoop();

  grpc::ServerCompletionQueue& queue() { return *queue_; }
  asio::io_context& io();
  Time now() const { return clock_.now; }
  const Clock& clock() const { return clock_; }

  // Starts a thread that takes the queue's completions to the loop for as long as the process runs.
  void ServeQueue();
  void RunUntil(const std::function<bool()>& done, const Hooks& hooks);

  // Runs `work` on the loop, later. May be called from any thread.
  void Post(std::function<void()> work);
  // Likewise, but maybe on this thread, now. The caller must be off the loop, and hold no lock.
  void Dispatch(std::function<void()> work);
  // Every handler of io() calls this first, and is then on the loop.
  void Enter();

  // The rest is called on the loop.
  // Runs `work` at the end of this turn, after the node's own work.
  void Defer(std::function<void()> work) { deferred_.push_back(std::move(work)); }
  void After(Duration delay, std::function<void()> work);
  // The node has been given work, so the next turn must not wait.
  void Hurry() { hurry_ = true; }

 private:
  struct Io;

  // Runs one of io()'s, and is then on the loop.
  void AwaitHandler();
  void SetClock();
  void WakeHome();
  void FinishTurn();
  void WakeAt(Time time);

  std::unique_ptr<grpc::ServerCompletionQueue> queue_;
  std::unique_ptr<Io> io_;
  const bool may_poll_;
  BusyPoll busy_poll_;  // The home thread's own.

  std::mutex turn_;
  std::unique_lock<std::mutex> home_turn_{turn_};
  std::atomic<bool> home_is_awake_ = true;
  std::atomic<bool> wake_is_posted_ = false;

  // Whoever has the turn has these.
  Clock clock_;
  const Hooks* hooks_ = nullptr;
  const std::function<bool()>* done_ = nullptr;
  std::vector<std::function<void()>> deferred_;
  std::vector<std::function<void()>> running_;
  bool hurry_ = false;
  Time wake_at_ = Time::max();

  std::mutex posted_mutex_;
  std::vector<std::function<void()>> posted_;
};

}  // namespace chord
