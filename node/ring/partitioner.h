#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "chord/v1/ring.pb.h"
#include "node/ring/id_space.h"
#include "node/ring/position.h"

namespace chord {

inline constexpr uint32_t kRedisSlots = 16384;

// Redis Cluster's slot of a key: the CRC16 of its hash tag, or of all of it.
uint32_t RedisSlotOf(std::string_view key);

// Gives a key its position, which never changes, and its ring id. A position starts with the user
// keyspace's byte. The whole system keyspace has id 0.
//
//   hash       An 8-byte head, the key's XXH3, and then the key. The id is the head's top bits.
//   buckets:N  The heads are cut into N buckets, and a key's lies in the one that it hashes to.
//              All of a bucket has the id of its first head, unless the layout gives another.
//   slots      The same, with Redis Cluster's slots as the buckets.
//   ordered    The key itself. The layout gives each range its id.
class Partitioner {
 public:
  static constexpr std::string_view kDefaultName = "hash";

  static absl::Status CheckName(std::string_view name);

  // The name must be a valid one.
  explicit Partitioner(IdSpace space, std::string_view name = kDefaultName);
  explicit Partitioner(const v1::RingSettings& ring, const v1::Layout& layout = {});

  void SetLayout(const v1::Layout& layout);

  bool ordered() const { return scheme_ == Scheme::kOrdered; }
  bool has_redis_slots() const { return scheme_ == Scheme::kSlots; }
  uint32_t buckets() const { return buckets_; }  // 0 without any.

  // Overwrites `position`, so that a loop can reuse its buffer.
  void Locate(std::string_view key, Position& position) const;
  Position PositionOf(std::string_view key) const;
  std::string_view KeyAt(PositionView position) const;

  // An arc that holds all keys with this prefix, from `from` on, and below `to` unless that is
  // empty. In an ordered ring, it holds no others.
  Arc ArcOf(std::string_view prefix, std::string_view from = {}, std::string_view to = {}) const;

  // The first position with this head, and the head of a position in the user keyspace.
  static Position StartOfHead(uint64_t head);
  static uint64_t HeadAt(PositionView position) { return Head(position.substr(kUserSpace.size())); }

  // The end of the keyspace counts as one past the last bucket.
  uint32_t BucketAt(PositionView position) const;
  Position StartOfBucket(uint32_t bucket) const;

  Id IdOfKey(std::string_view key) const;
  Id IdAt(PositionView position) const;

  // The end of the positions, from `position` on, that belong to `owner`, the first token at or
  // after that position's id. Others of its positions may follow at once.
  Position EndOfOwner(PositionView position, Id owner) const;

 private:
  enum class Scheme : uint8_t { kHash, kBuckets, kSlots, kOrdered };
  struct Placed {
    Arc arc;
    Id id = 0;
  };

  static std::optional<std::pair<Scheme, uint32_t>> Parse(std::string_view name);

  int shift() const { return IdSpace::kMaxBits - space_.bits(); }
  uint64_t HeadOf(std::string_view key) const;
  Id IdOfHead(uint64_t head) const;
  // The first that ends after the position.
  std::vector<Placed>::const_iterator PlacedFrom(PositionView position) const;

  IdSpace space_;
  Scheme scheme_;
  uint32_t buckets_;
  uint64_t bucket_width_;  // In heads. The few that are left over at the end are unused.
  std::vector<Placed> placed_;
};

}  // namespace chord
