#pragma once

#include <array>
#include <span>

#include "absl/container/flat_hash_set.h"
#include "node/storage/record.h"

namespace chord {

// Hot and dirty records by position, evicted by a clock. A record that something else still holds
// is never evicted, which is what keeps a dirty one here until the table has it.
class RecordCache {
 public:
  explicit RecordCache(size_t capacity_bytes) : capacity_bytes_(capacity_bytes) {}

  // Null if the position isn't cached.
  Record Find(PositionView position) const;
  void Put(Record record);
  void Prefetch(std::span<const Record> records) const;

  // Frees an erasure's place, unless the position has been written since.
  void Forget(const Record& erasure);

  size_t bytes() const { return bytes_; }
  bool has_evicted() const { return has_evicted_; }

 private:
  struct Hash {
    using is_transparent = void;
    size_t operator()(PositionView position) const;
    size_t operator()(const Record& record) const { return (*this)(record.position()); }
  };
  struct Equal {
    using is_transparent = void;
    template <typename A, typename B>
    bool operator()(const A& a, const B& b) const {
      return ByPosition::Of(a) == ByPosition::Of(b);
    }
  };
  using Shard = absl::flat_hash_set<Record, Hash, Equal>;

  // Many small tables, so that neither a rehash nor a turn of the clock stalls the node.
  static constexpr int kShardBits = 10;
  static size_t ShardOf(size_t hash) { return hash >> (64 - kShardBits); }

  void EvictFromNextShard();

  size_t capacity_bytes_;
  size_t bytes_ = 0;
  size_t hand_ = 0;
  bool has_evicted_ = false;
  std::array<Shard, size_t{1} << kShardBits> shards_;
};

}  // namespace chord
