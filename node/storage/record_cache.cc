#include "node/storage/record_cache.h"

#include <xxhash.h>

namespace chord {
namespace {

// With the reference count, the allocator's rounding and the hash table's slot.
size_t CostOf(const Record& record) { return record.encoded().size() + 32; }

}  // namespace

size_t RecordCache::Hash::operator()(PositionView position) const {
  return XXH3_64bits(position.data(), position.size());
}

Record RecordCache::Find(PositionView position) const {
  const Shard& shard = shards_[ShardOf(Hash()(position))];
  const auto found = shard.find(position);
  if (found == shard.end()) return {};
  found->set_recently_used(true);
  return *found;
}

void RecordCache::Put(Record record) {
  const size_t cost = CostOf(record);
  bytes_ += cost;
  Shard& shard = shards_[ShardOf(Hash()(record))];
  if (const auto found = shard.find(record); found != shard.end()) {
    bytes_ -= CostOf(*found);
    // The replacement has the same position, so it belongs in the same slot.
    const_cast<Record&>(*found) = std::move(record);
  } else {
    shard.insert(std::move(record));
  }
  // Sweep in proportion to what came in: when all is pinned, a whole turn would free nothing.
  const size_t most_shards = std::min(shards_.size(), 2 + cost / 256);
  for (size_t swept = 0; bytes_ > capacity_bytes_ && swept < most_shards; ++swept) {
    EvictFromNextShard();
  }
}

void RecordCache::Prefetch(std::span<const Record> records) const {
  for (const Record& record : records) shards_[ShardOf(Hash()(record))].prefetch(record);
}

void RecordCache::Forget(const Record& erasure) {
  Shard& shard = shards_[ShardOf(Hash()(erasure))];
  const auto found = shard.find(erasure);
  if (found == shard.end() || found->encoded().data() != erasure.encoded().data()) return;
  bytes_ -= CostOf(*found);
  shard.erase(found);
}

void RecordCache::EvictFromNextShard() {
  hand_ = (hand_ + 1) % shards_.size();
  Shard& shard = shards_[hand_];
  for (auto it = shard.begin(); it != shard.end();) {
    const auto current = it++;
    if (current->recently_used()) {
      current->set_recently_used(false);
    } else if (!current->shared()) {
      bytes_ -= CostOf(*current);
      shard.erase(current);
      has_evicted_ = true;
    }
  }
}

}  // namespace chord
