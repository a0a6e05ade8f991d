#pragma once

#include <map>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "client/client.h"
#include "tools/checker/ledger.h"
#include "tools/checker/tally.h"

namespace chord::chaos {

// How one operation went, for the report's charts.
struct Sample {
  int64_t end_us = 0;
  int32_t latency_us = 0;
  bool answered = false;
};

// What a run's clients saw.
struct Findings {
  History history;
  std::vector<Sample> samples;
  // Of the keys that were written once: how many were acknowledged, and how many of those are gone.
  size_t acknowledged_once = 0;
  size_t lost = 0;
  // How much of each kind was answered, and so checked.
  std::map<std::string, size_t> checked;
  // What went wrong that the history can't show.
  std::set<std::string> faults;
};

// Chooses what clients ask, and keeps what they are told. It does no I/O, and takes all times from
// its callers, in microseconds. Thread-safe.
//
// Most operations contend on a few shared keys, or on counters. The rest each write a new key,
// once, so that a lost write can't hide behind a later one.
class Logbook {
 public:
  // Redis clients are told no revisions.
  enum class Protocol : uint8_t { kGrpc, kRedis };

  // Operations that one client sends together.
  struct Batch {
    Protocol protocol = Protocol::kGrpc;
    std::vector<Op> ops;
    std::vector<HistoryOp> planned;  // One for each of `ops`.
    std::map<std::string, int64_t> least_sums;
  };

  // A scan of all keys, so far.
  struct Sweep {
    int64_t start = 0;
    size_t acknowledged_once = 0;  // When it started.
    std::set<std::string> keys;
  };

  static constexpr size_t kWatchedKeys = 2;
  static std::string SharedKey(uint64_t number);

  Batch Plan(Random& random, Protocol protocol, size_t size, int client, int64_t now);
  void Record(Batch batch, const std::vector<OpResult>& results, int64_t now);

  Sweep StartSweep(int64_t now);
  void RecordPage(Sweep& sweep, const ScanPage& page, int64_t asked_at, int64_t now);

  // From the one watch of a shared key whose number is below kWatchedKeys.
  void RecordWatched(const std::string& key, const KeyState& state, int64_t now);

  // For a scan or a watch. Faults may make either unavailable or slow, and nothing else.
  void RecordError(const std::string& what, const absl::Status& status);

  // Once writes have ended: every key that was touched, to be read and given to RecordLast.
  std::vector<std::string> Keys();
  void RecordLast(const std::string& key, const OpResult& result, int64_t asked_at, int64_t now);
  // The watched keys whose watch hasn't come to what RecordLast was given.
  std::vector<std::string> WatchesBehind();

  Findings Close() &&;

 private:
  struct Watched {
    std::map<std::string, int64_t> sent_at;  // By value.
    std::optional<KeyState> seen;
    HistoryOp::Value last;
  };

  void RecordPlain(HistoryOp op, const OpResult& result, Protocol protocol);
  void RecordIncrement(const std::string& key, const OpResult& result, int64_t& least);
  // Only the first of a kind is kept, as one fault tends to show again and again.
  void Fault(const std::string& kind, const std::string& detail);

  std::mutex mutex_;
  Ledger ledger_;
  std::map<std::string, Tally> counters_;
  std::map<std::string, Watched> watched_;
  uint64_t keys_written_once_ = 0;
  std::map<std::string, size_t> acknowledged_once_;  // With how many were before each.
  std::map<std::string, std::string> faults_;
  Findings findings_;
};

}  // namespace chord::chaos
