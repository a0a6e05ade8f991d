#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <queue>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "node/core/member.h"

namespace chord::redis {

// Runs one connection's steps: those on different keys side by side, and those on one key in order.
// Steps that wait for the same key go together, as one update, so a pipeline on one key costs one
// round of replication. It must not be destroyed while any are running.
class Pipeline {
 public:
  // `wake` is called when there are results, and maybe more to start.
  explicit Pipeline(std::function<void()> wake) : wake_(std::move(wake)) {}

  void Add(Step step, bool stale);
  // Starts what it can while its results should fit `room` bytes, and else only the oldest step.
  // Returns whether it started anything.
  bool Start(Member& member, Time deadline, size_t room);

  // Whether the oldest `count` steps are done. If so, they are replaced by their results.
  bool Take(size_t count, absl::InlinedVector<StepResult, 1>& results);

  size_t size() const { return entries_.size(); }
  size_t bytes() const { return bytes_; }
  size_t running() const { return running_; }

 private:
  using EntryId = uint64_t;
  struct Entry {
    Step step;
    StepResult result;
    uint64_t lane = 0;  // Stands for the key.
    EntryId next = 0;   // In that lane.
    size_t bytes = 0;
    uint32_t group = 0;  // How many went with it, itself included.
    bool stale = false;
    bool done = false;
  };

  Entry& At(EntryId id) { return entries_[id - first_]; }
  Request Gather(EntryId id);
  void OnResult(EntryId id, const Result& result);
  bool OnlyReads(EntryId id);
  // Returns the next in its lane.
  EntryId Finish(EntryId id, StepResult result, bool counts_value);

  std::function<void()> wake_;
  std::deque<Entry> entries_;
  EntryId first_ = 1;
  size_t done_prefix_ = 0;
  size_t awaited_ = 0;  // What Take was last refused.
  absl::flat_hash_map<uint64_t, EntryId> last_in_lane_;
  std::priority_queue<EntryId, std::vector<EntryId>, std::greater<>> ready_;
  size_t running_ = 0;
  size_t bytes_ = 0;
  size_t result_bytes_ = 0;
  // Of recent values, or a guess at first. It stands in for the size of reads that are under way.
  size_t value_bytes_ = 256 << 10;
};

}  // namespace chord::redis
