#pragma once

#include <string_view>

#include "absl/status/statusor.h"
#include "chord/v1/ring.pb.h"
#include "node/ring/id_space.h"
#include "node/ring/position.h"

namespace chord {

inline constexpr uint32_t kRedisSlots = 16384;

// Redis Cluster's slot of a key: the CRC16 of its hash tag, or of all of it.
uint32_t RedisSlotOf(std::string_view key);

// Gives a key its position and its ring id. A position is the user keyspace's byte, an 8-byte
// head, then the key, and the id is the top bits of a head. The whole system keyspace has id 0.
//
// Under `hash`, the head is the key's XXH3. Under `slots`, the heads are cut into equal buckets:
// a key's head lies in its bucket, all of which has the id of its first head.
class Partitioner {
 public:
  static constexpr std::string_view kDefaultName = "hash";

  static absl::Status CheckName(std::string_view name);

  // The name must be a valid one.
  explicit Partitioner(IdSpace space, std::string_view name = kDefaultName);
  explicit Partitioner(const v1::RingSettings& ring)
      : Partitioner(IdSpace(static_cast<int>(ring.bits())), ring.partitioner()) {}

  bool has_redis_slots() const { return bucket_width_ != 1; }

  // Overwrites `position`, so that a loop can reuse its buffer.
  void Locate(std::string_view key, Position& position) const;
  Position PositionOf(std::string_view key) const;
  std::string_view KeyAt(PositionView position) const;

  // The first position with this head, and the head of a position in the user keyspace.
  static Position StartOfHead(uint64_t head);
  static uint64_t HeadAt(PositionView position) { return Head(position.substr(kUserSpace.size())); }

  Id IdOfKey(std::string_view key) const { return IdOfHead(HeadOf(key)); }
  Id IdAt(PositionView position) const;

  // The bucket of a position. The end of the keyspace counts as one past the last bucket.
  uint32_t BucketAt(PositionView position) const;

  // The end of the positions, from `position` on, that belong to `owner`, the first token at or
  // after that position's id.
  Position EndOfOwner(PositionView position, Id owner) const;

 private:
  int shift() const { return IdSpace::kMaxBits - space_.bits(); }
  uint64_t HeadOf(std::string_view key) const;
  Id IdOfHead(uint64_t head) const { return (head & ~(bucket_width_ - 1)) >> shift(); }

  IdSpace space_;
  uint64_t bucket_width_ = 1;  // In heads.
};

}  // namespace chord
