#include "node/ring/partitioner.h"

#include <xxhash.h>

#include <bit>
#include <boost/crc.hpp>

namespace chord {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr size_t kPrefixBytes = kUserSpace.size() + sizeof(uint64_t);
constexpr std::string_view kSlotsName = "slots";
constexpr uint64_t kSlotWidth = UINT64_MAX / kRedisSlots + 1;

void AssignPrefix(uint64_t head, Position& position) {
  const uint64_t big_endian = __builtin_bswap64(head);
  position.assign(kUserSpace).append(reinterpret_cast<const char*>(&big_endian), sizeof(head));
}

}  // namespace

uint32_t RedisSlotOf(std::string_view key) {
  if (const size_t open = key.find('{'); open != std::string_view::npos) {
    const size_t close = key.find('}', open);
    if (close != std::string_view::npos && close != open + 1) {
      key = key.substr(open + 1, close - open - 1);
    }
  }
  return boost::crc<16, 0x1021, 0, 0, false, false>(key.data(), key.size()) % kRedisSlots;
}

absl::Status Partitioner::CheckName(std::string_view name) {
  if (name == kDefaultName || name == kSlotsName) return absl::OkStatus();
  return absl::InvalidArgumentError("the partitioner must be hash or slots");
}

Partitioner::Partitioner(IdSpace space, std::string_view name)
    : space_(space), bucket_width_(name == kSlotsName ? kSlotWidth : 1) {}

uint64_t Partitioner::HeadOf(std::string_view key) const {
  const uint64_t hash = XXH3_64bits(key.data(), key.size());
  return has_redis_slots() ? RedisSlotOf(key) * kSlotWidth + hash % kSlotWidth : hash;
}

void Partitioner::Locate(std::string_view key, Position& position) const {
  AssignPrefix(HeadOf(key), position);
  position.append(key);
}

Position Partitioner::PositionOf(std::string_view key) const {
  Position position;
  Locate(key, position);
  return position;
}

std::string_view Partitioner::KeyAt(PositionView position) const {
  return position.substr(kPrefixBytes);
}

Position Partitioner::StartOfHead(uint64_t head) {
  Position position;
  AssignPrefix(head, position);
  return position;
}

Id Partitioner::IdAt(PositionView position) const {
  return position < kUserSpace ? 0 : IdOfHead(HeadAt(position));
}

uint32_t Partitioner::BucketAt(PositionView position) const {
  return (position < kLocalSpace ? HeadAt(position) / bucket_width_
                                 : UINT64_MAX / bucket_width_ + 1);
}

Position Partitioner::EndOfOwner(PositionView position, Id owner) const {
  if (owner < IdAt(position) || owner == space_.max()) return Position(kLocalSpace);
  const uint64_t last = (((owner + 1) << shift()) - 1) | (bucket_width_ - 1);
  return last == UINT64_MAX ? Position(kLocalSpace) : StartOfHead(last + 1);
}

}  // namespace chord
