#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "grpcpp/alarm.h"
#include "grpcpp/completion_queue.h"
#include "node/ring/basics.h"
#include "node/rpc/channel.h"

namespace chord {

// The one thread that runs the node and all its network traffic, in turns. Whatever arrives
// together is handled in one turn, which is where batching comes from.
class EventLoop {
 public:
  EventLoop(std::unique_ptr<grpc::ServerCompletionQueue> queue, Clock& clock);

  grpc::ServerCompletionQueue& queue() { return *queue_; }
  Time now() const { return clock_.now; }
  const Clock& clock() const { return clock_; }

  // Runs `work` on the loop. May be called from any thread.
  void Post(std::function<void()> work);

  // Runs `work` at the end of this turn, after the node's own work.
  void Defer(std::function<void()> work) { deferred_.push_back(std::move(work)); }

  // The node has been given work, so the next turn must not wait.
  void Hurry() { hurry_ = true; }

  // Handles what has arrived, waiting until `wake` for the first of it.
  void Poll(Time wake);
  void RunDeferred();

  std::function<void()> on_clock_set;

 private:
  void SetClock();
  void RunPosted();

  std::unique_ptr<grpc::ServerCompletionQueue> queue_;
  Clock& clock_;
  std::vector<std::function<void()>> deferred_;
  bool hurry_ = false;

  std::mutex mutex_;
  std::vector<std::function<void()>> posted_;
  grpc::Alarm alarm_;  // Set exactly while `posted_` is not empty.
  Completion on_alarm_ = [this](bool) { RunPosted(); };
};

}  // namespace chord
