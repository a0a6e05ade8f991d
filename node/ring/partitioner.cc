#include "node/ring/partitioner.h"

#include <xxhash.h>

#include <bit>
#include <boost/crc.hpp>
#include <charconv>

#include "absl/algorithm/container.h"
#include "fmt/core.h"
#include "node/ring/ruler.h"

namespace chord {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr size_t kPrefixBytes = kUserSpace.size() + sizeof(uint64_t);
constexpr uint32_t kMaxBuckets = 1 << 20;

void AssignPrefix(uint64_t head, Position& position) {
  const uint64_t big_endian = std::byteswap(head);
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

auto Partitioner::Parse(std::string_view name) -> std::optional<std::pair<Scheme, uint32_t>> {
  constexpr std::string_view kBuckets = "buckets:";
  if (name == kDefaultName) return {{Scheme::kHash, 0}};
  if (name == "slots") return {{Scheme::kSlots, kRedisSlots}};
  if (name == "ordered") return {{Scheme::kOrdered, 0}};
  if (!name.starts_with(kBuckets)) return std::nullopt;
  uint32_t count = 0;
  const char* end = std::from_chars(name.begin() + kBuckets.size(), name.end(), count).ptr;
  if (end != name.end() || count < 2 || count > kMaxBuckets) return std::nullopt;
  return {{Scheme::kBuckets, count}};
}

absl::Status Partitioner::CheckName(std::string_view name) {
  if (Parse(name)) return absl::OkStatus();
  return absl::InvalidArgumentError(
      fmt::format("the partitioner must be hash, slots, ordered, or buckets:N with N from 2 to {}",
                  kMaxBuckets));
}

Partitioner::Partitioner(IdSpace space, std::string_view name)
    : space_(space),
      scheme_(Parse(name).value().first),
      buckets_(Parse(name)->second),
      bucket_width_(buckets_ == 0 ? 1 : BucketWidth(buckets_)) {}

Partitioner::Partitioner(const v1::RingSettings& ring, const v1::Layout& layout)
    : Partitioner(IdSpace(static_cast<int>(ring.bits())), ring.partitioner()) {
  SetLayout(layout);
}

void Partitioner::SetLayout(const v1::Layout& layout) {
  placed_.clear();
  for (const v1::Shard& shard : layout.shards()) {
    if (!ordered()) {
      placed_.push_back(
          {{StartOfBucket(shard.number()), StartOfBucket(shard.number() + 1)}, shard.id()});
      continue;
    }
    if (!placed_.empty()) placed_.back().arc.end = PositionOf(shard.from());
    placed_.push_back({{PositionOf(shard.from()), Position(kLocalSpace)}, shard.id()});
  }
}

uint64_t Partitioner::HeadOf(std::string_view key) const {
  const uint64_t hash = XXH3_64bits(key.data(), key.size());
  if (scheme_ == Scheme::kHash) return hash;
  if (scheme_ == Scheme::kSlots)
    return RedisSlotOf(key) * bucket_width_ + (hash & (bucket_width_ - 1));
  return hash % buckets_ * bucket_width_ + hash / buckets_ % bucket_width_;
}

void Partitioner::Locate(std::string_view key, Position& position) const {
  if (ordered()) {
    position.assign(kUserSpace);
  } else {
    AssignPrefix(HeadOf(key), position);
  }
  position.append(key);
}

Position Partitioner::PositionOf(std::string_view key) const {
  Position position;
  Locate(key, position);
  return position;
}

std::string_view Partitioner::KeyAt(PositionView position) const {
  return position.substr(ordered() ? kUserSpace.size() : kPrefixBytes);
}

Arc Partitioner::ArcOf(std::string_view prefix, std::string_view from, std::string_view to) const {
  if (!ordered()) return Arc::UserKeys();
  Position end = PositionOf(prefix);
  while (end.back() == '\xff') end.pop_back();
  ++end.back();
  return {PositionOf(std::max(prefix, from)), to.empty() ? end : std::min(end, PositionOf(to))};
}

Position Partitioner::StartOfHead(uint64_t head) {
  Position position;
  AssignPrefix(head, position);
  return position;
}

uint32_t Partitioner::BucketAt(PositionView position) const {
  return position < kLocalSpace ? HeadAt(position) / bucket_width_ : buckets_;
}

Position Partitioner::StartOfBucket(uint32_t bucket) const {
  return bucket < buckets_ ? StartOfHead(bucket * bucket_width_) : Position(kLocalSpace);
}

auto Partitioner::PlacedFrom(PositionView position) const -> std::vector<Placed>::const_iterator {
  return absl::c_partition_point(placed_,
                                 [&](const Placed& placed) { return placed.arc.end <= position; });
}

Id Partitioner::IdOfHead(uint64_t head) const {
  return (buckets_ == 0 ? head : head - head % bucket_width_) >> shift();
}

Id Partitioner::IdOfKey(std::string_view key) const {
  return ordered() || !placed_.empty() ? IdAt(PositionOf(key)) : IdOfHead(HeadOf(key));
}

Id Partitioner::IdAt(PositionView position) const {
  const auto placed = PlacedFrom(position);
  if (placed != placed_.end() && placed->arc.begin <= position) return placed->id;
  return position < kUserSpace || ordered() ? 0 : IdOfHead(HeadAt(position));
}

Position Partitioner::EndOfOwner(PositionView position, Id owner) const {
  const auto placed = PlacedFrom(position);
  if (placed != placed_.end() && placed->arc.begin <= position) return placed->arc.end;
  Position end(kLocalSpace);
  if (!ordered() && owner >= IdAt(position) && owner != space_.max()) {
    const uint64_t last = ((owner + 1) << shift()) - 1;
    end = buckets_ == 0 ? StartOfHead(last + 1) : StartOfBucket(last / bucket_width_ + 1);
  }
  return placed == placed_.end() ? end : std::min(end, placed->arc.begin);
}

}  // namespace chord
