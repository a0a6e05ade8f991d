#pragma once

#include <atomic>
#include <mutex>
#include <set>
#include <thread>
#include <vector>

#include "client/client.h"
#include "tools/checker/ledger.h"

namespace chord::chaos {

// How one operation went, for the report's charts.
struct Sample {
  int64_t end_us = 0;
  int32_t latency_us = 0;
  bool answered = false;
};

// Client threads that use the real client library, and the history of what they were told. Times
// are microseconds from `origin`.
//
// Most operations contend on a few keys. The rest each write a new key, once, so that a lost write
// can't hide behind a later one.
class Load {
 public:
  Load(const std::vector<std::string>& addresses, size_t clients, uint64_t seed, Time origin);
  ~Load() { Stop(); }

  void Stop() { threads_.clear(); }

  // After Stop: reads every key that was touched, into the history.
  absl::Status ReadBack();

  const Ledger& ledger() const { return ledger_; }
  const std::vector<Sample>& samples() const { return samples_; }
  // Of the keys that were written once: how many were acknowledged, and how many of those are gone.
  size_t acknowledged_once() const { return acknowledged_once_.size(); }
  size_t lost() const { return lost_; }

 private:
  int64_t Now() const;
  void Work(const std::stop_token& stop, Client& client, int number, uint64_t seed);
  // Returns whether the operation was answered.
  bool Record(HistoryOp op, const OpResult& result);

  const Time origin_;
  std::vector<std::unique_ptr<Client>> clients_;

  std::mutex mutex_;
  Ledger ledger_;
  std::vector<Sample> samples_;
  uint64_t keys_written_once_ = 0;
  std::set<std::string> acknowledged_once_;
  size_t lost_ = 0;

  std::vector<std::jthread> threads_;
};

}  // namespace chord::chaos
