#pragma once

#include <deque>
#include <functional>
#include <set>

#include "node/ring/basics.h"
#include "node/storage/store.h"

namespace chord::sim {

using RecordSet = std::set<Record, ByPosition>;

// What survives a crash.
struct Disk {
  RecordSet records;
  Lsn lsn = 0;
};

struct DiskBehaviour {
  Duration longest_sync = std::chrono::milliseconds(2);
  double cache_misses = 0;
  // As the real store does, a node exits when a write fails.
  bool full = false;
};

// A store in memory that is as unhelpful as the interface allows: syncs and reads take a while,
// Peek misses at random, summaries stop short, and a crash keeps any prefix of what wasn't synced.
class SimStore final : public Store {
 public:
  // Runs a function in a later turn of the store's node, unless that has crashed by then.
  using Later = std::function<void(Duration, std::function<void()>)>;

  SimStore(Disk& disk, const DiskBehaviour& behaviour, Random& random, Later later,
           std::function<void()> on_failure);

  void Put(Record record) override;
  void Commit() override;
  Lsn written() const override { return written_; }
  Lsn durable() const override { return durable_; }
  Record Peek(PositionView position) override;
  void Load(PositionView position, std::function<void(const Record&)> done) override;
  void Scan(const Arc& arc, PageLimits limits, std::function<void(Page)> done) override;
  void Summarize(const Arc& arc, std::function<void(const Summary&)> done) override;
  const std::vector<Record>& local_records() const override { return local_records_; }

  const RecordSet& records() const { return records_; }
  std::function<void(const Record&)> on_put;

  // The last call before the store is destroyed is one of these.
  void Crash() { Persist(behaviour_.full ? 0 : random_.Below(unsynced_.size() + 1)); }
  void Close() { Persist(behaviour_.full ? 0 : unsynced_.size()); }

 private:
  void Persist(size_t commits);
  void StartSync();
  Duration ReadDelay();
  Record Get(PositionView position) const;
  Page Read(const Arc& arc, PageLimits limits) const;

  Disk& disk_;
  const DiskBehaviour& behaviour_;
  Random& random_;
  Later later_;
  std::function<void()> on_failure_;

  RecordSet records_;
  std::vector<Record> local_records_;
  std::vector<Record> uncommitted_;
  std::deque<std::vector<Record>> unsynced_;
  bool syncing_ = false;
  Lsn written_;
  Lsn durable_;
};

}  // namespace chord::sim
