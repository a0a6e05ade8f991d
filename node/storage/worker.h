#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace chord {

// A thread that takes items in order, in batches: whatever queued while it handled the last batch.
// The destructor waits for all queued items.
template <typename Item>
class Worker {
 public:
  explicit Worker(std::function<void(std::vector<Item>&)> handle)
      : handle_(std::move(handle)), thread_([this] { Run(); }) {}

  ~Worker() {
    {
      const std::lock_guard lock(mutex_);
      stopping_ = true;
    }
    wake_.notify_one();
    thread_.join();
  }

  void Push(Item item) {
    {
      const std::lock_guard lock(mutex_);
      queue_.push_back(std::move(item));
    }
    wake_.notify_one();
  }

 private:
  void Run() {
    while (true) {
      std::vector<Item> batch;
      {
        std::unique_lock lock(mutex_);
        wake_.wait(lock, [this] { return stopping_ || !queue_.empty(); });
        if (queue_.empty()) return;
        batch.swap(queue_);
      }
      handle_(batch);
    }
  }

  std::function<void(std::vector<Item>&)> handle_;
  std::mutex mutex_;
  std::condition_variable wake_;
  std::vector<Item> queue_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace chord
