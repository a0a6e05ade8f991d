#include "tools/sim/sim_store.h"

#include <limits>

namespace chord::sim {
namespace {

void Apply(RecordSet& records, const Record& record) {
  auto at = records.lower_bound(record);
  if (at != records.end() && at->position() == record.position()) at = records.erase(at);
  if (record.kind() != Record::Kind::kAbsent) records.insert(at, record);
}

}  // namespace

SimStore::SimStore(Disk& disk, const DiskBehaviour& behaviour, Random& random, Later later,
                   std::function<void()> on_failure)
    : disk_(disk),
      behaviour_(behaviour),
      random_(random),
      later_(std::move(later)),
      on_failure_(std::move(on_failure)),
      records_(disk.records),
      local_records_(records_.lower_bound(kLocalSpace), records_.end()),
      written_(disk.lsn),
      durable_(disk.lsn) {}

void SimStore::Put(Record record) {
  if (on_put) on_put(record);
  ++written_;
  Apply(records_, record);
  uncommitted_.push_back(std::move(record));
}

void SimStore::Commit() {
  if (!uncommitted_.empty()) unsynced_.push_back(std::exchange(uncommitted_, {}));
  StartSync();
}

void SimStore::StartSync() {
  if (syncing_ || unsynced_.empty()) return;
  syncing_ = true;
  later_(random_.Between(behaviour_.longest_sync / 8, behaviour_.longest_sync),
         [this, commits = unsynced_.size()] {
           if (behaviour_.full) return on_failure_();
           Persist(commits);
           durable_ = disk_.lsn;
           syncing_ = false;
         });
}

void SimStore::Persist(size_t commits) {
  for (; commits > 0; --commits, unsynced_.pop_front()) {
    for (const Record& record : unsynced_.front()) Apply(disk_.records, record);
    disk_.lsn += unsynced_.front().size();
  }
}

Duration SimStore::ReadDelay() { return random_.Between({}, behaviour_.longest_sync); }

Record SimStore::Get(PositionView position) const {
  const auto found = records_.find(position);
  return found == records_.end() ? Record::Absent(position) : *found;
}

Record SimStore::Peek(PositionView position) {
  return random_.Chance(behaviour_.cache_misses) ? Record() : Get(position);
}

void SimStore::Load(PositionView position, std::function<void(const Record&)> done) {
  later_(ReadDelay(), [this, at = Position(position), done = std::move(done)] { done(Get(at)); });
}

Page SimStore::Read(const Arc& arc, PageLimits limits) const {
  PageBuilder builder(limits, arc.end);
  auto it = records_.lower_bound(arc.begin);
  while (it != records_.end() && it->position() < arc.end && builder.Add(*it)) ++it;
  return std::move(builder.page());
}

void SimStore::Scan(const Arc& arc, PageLimits limits, std::function<void(Page)> done) {
  later_(ReadDelay(), [this, arc, limits, done = std::move(done)] { done(Read(arc, limits)); });
}

void SimStore::Summarize(const Arc& arc, std::function<void(const Summary&)> done) {
  constexpr size_t kAll = std::numeric_limits<size_t>::max();
  const size_t most = random_.Chance(behaviour_.cache_misses) ? 1 + random_.Below(8) : kAll;
  const auto summarize = [this, arc, most] {
    const Page page = Read(arc, {most, kAll});
    Summary summary{.end = page.end};
    for (const Record& record : page.records) summary.Add(record);
    return summary;
  };
  if (random_.Chance(0.5)) {
    later_(ReadDelay(), [summary = summarize(), done = std::move(done)] { done(summary); });
  } else {
    later_(ReadDelay(), [summarize, done = std::move(done)] { done(summarize()); });
  }
}

}  // namespace chord::sim
