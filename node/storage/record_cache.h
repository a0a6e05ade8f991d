#pragma once

#include <array>
#include <span>
#include <vector>

#include "node/storage/record.h"

namespace chord {

// Hot and dirty records by position, evicted by a clock. A record that is dirty, or that something
// else still holds, is never evicted, which is what keeps it here until the table has it.
//
// Waiting for memory is most of what a lookup costs. So a slot is one word, a record's address,
// 16 bits of its hash and two marks, and Prefetch can reach both slots and records for a whole
// batch at once.
class RecordCache {
 public:
  explicit RecordCache(size_t capacity_bytes) : capacity_bytes_(capacity_bytes) {}
  RecordCache(const RecordCache&) = delete;
  RecordCache& operator=(const RecordCache&) = delete;
  ~RecordCache();

  // Null if the position isn't cached.
  Record Find(PositionView position);
  void Put(Record record, bool dirty);
  // The latest record of each position that was put as dirty, or of so many. They count as clean
  // from now on.
  std::vector<Record> TakeDirty(size_t most = SIZE_MAX);
  void Prefetch(std::span<const PositionView> positions) const;

  // Frees an erasure's place, unless the position has been written since.
  void Forget(const Record& erasure);

  size_t bytes() const { return bytes_; }
  size_t dirty_bytes() const { return dirty_bytes_; }
  bool has_evicted() const { return has_evicted_; }

 private:
  using Slot = uint64_t;  // 0 if empty.
  using Tag = uint16_t;

  // Linear probing. The tag alone gives a slot's home, so moving slots touches no record.
  struct Shard {
    std::vector<Slot> slots = std::vector<Slot>(2);
    size_t used = 0;

    size_t Home(Tag tag) const { return tag * slots.size() >> 16; }
    size_t Next(size_t index) const { return index + 1 == slots.size() ? 0 : index + 1; }
    // The slot of that position, or the empty one where it would go.
    size_t Locate(Tag tag, PositionView position) const;
    // The first slot with this tag and these marks, or else an empty one.
    size_t Seek(Tag tag, Slot marks) const;
    void Grow();
    void Vacate(size_t index);
  };
  struct Place {
    uint16_t shard;
    Tag tag;
  };

  // Many small tables, so that neither growth nor a turn of the clock stalls the node.
  static constexpr size_t kShards = 1024;
  static Place PlaceOf(PositionView position);

  // Starts loading the slots of these places, and then so much of their records.
  void Prefetch(std::span<const Place> places, size_t bytes) const;
  void Remove(Shard& shard, size_t index);
  void EvictFromNextShard();

  size_t capacity_bytes_;
  size_t bytes_ = 0;
  size_t dirty_bytes_ = 0;
  std::vector<Place> dirty_;  // One for each dirty slot.
  size_t hand_ = 0;
  bool has_evicted_ = false;
  std::array<Shard, kShards> shards_;
};

}  // namespace chord
