#pragma once

#include <condition_variable>
#include <map>
#include <mutex>

#include "gtest/gtest.h"
#include "node/storage/disk_store.h"

namespace chord {

using Model = std::map<Position, std::string>;

// A DiskStore with the event loop that it needs.
class OpenStore {
 public:
  explicit OpenStore(const std::filesystem::path& dir, size_t cache_bytes = 1 << 20,
                     std::chrono::milliseconds longest_sync = std::chrono::minutes(10)) {
    absl::StatusOr<std::unique_ptr<DiskStore>> opened = DiskStore::Open({
        .dir = dir,
        .cache_bytes = cache_bytes,
        .longest_sync = longest_sync,
        .post =
            [this](std::function<void()> work) {
              const std::lock_guard lock(mutex_);
              posted_.push_back(std::move(work));
              wake_.notify_one();
            },
        .on_failure = [this](const absl::Status& failure) { status = failure; },
    });
    status = opened.status();
    if (opened.ok()) store_ = std::move(*opened);
  }

  DiskStore* operator->() { return store_.get(); }

  // Runs what the store's threads have posted so far.
  void Poll() {
    std::unique_lock lock(mutex_);
    std::vector<std::function<void()>> posted = std::exchange(posted_, {});
    lock.unlock();
    for (const std::function<void()>& work : posted) work();
    store_->Commit();
  }

  template <typename Done>
  void RunUntil(Done done) {
    for (Poll(); status.ok() && !done(); Poll()) {
      std::unique_lock lock(mutex_);
      wake_.wait(lock, [this] { return !posted_.empty(); });
    }
  }

  void Sync() {
    RunUntil([this] { return store_->durable() == store_->written(); });
  }

  Model ReadAll() {
    Model all;
    for (Position from(kUserSpace); from < kLocalSpace && status.ok();) {
      bool done = false;
      store_->Scan({from, Position(kLocalSpace)}, {1000, 1 << 20}, [&](const Page& page) {
        for (const Record& record : page.records) all.emplace(record.position(), record.value());
        from = page.end;
        done = true;
      });
      RunUntil([&] { return done; });
    }
    return all;
  }

  absl::Status status;

 private:
  std::mutex mutex_;
  std::condition_variable wake_;
  std::vector<std::function<void()>> posted_;
  std::unique_ptr<DiskStore> store_;
};

}  // namespace chord
