#include "node/storage/record_cache.h"

#include <xxhash.h>

#include "node/ring/basics.h"

namespace chord {
namespace {

constexpr int kAddressBits = 48;
constexpr size_t kCacheLine = 64;
constexpr size_t kPrefetchedAtOnce = 64;
// In the low bits, which the address leaves free.
constexpr uint64_t kDirty = 1;
constexpr uint64_t kRecentlyUsed = 2;

uint16_t TagIn(uint64_t slot) { return slot >> kAddressBits; }
uintptr_t AddressIn(uint64_t slot) {
  return slot & ((uint64_t{1} << kAddressBits) - 1) & ~(kDirty | kRecentlyUsed);
}

// The record in a slot, without counting another reference.
class Borrowed {
 public:
  explicit Borrowed(uint64_t slot) : record_(Record::Adopt(AddressIn(slot))) {}
  Borrowed(const Borrowed&) = delete;
  Borrowed& operator=(const Borrowed&) = delete;
  ~Borrowed() { std::move(record_).Surrender(); }
  const Record& operator*() const { return record_; }
  const Record* operator->() const { return &record_; }

 private:
  Record record_;
};

// With the reference count, the allocator's rounding and the slot.
size_t CostOf(const Record& record) { return record.encoded().size() * 17 / 16 + 24; }

}  // namespace

RecordCache::~RecordCache() {
  for (const Shard& shard : shards_) {
    for (const Slot slot : shard.slots) Record::Adopt(AddressIn(slot));
  }
}

RecordCache::Place RecordCache::PlaceOf(PositionView position) {
  const uint64_t hash = XXH3_64bits(position.data(), position.size());
  return {.shard = static_cast<uint16_t>(hash % kShards), .tag = TagIn(hash)};
}

size_t RecordCache::Shard::Locate(Tag tag, PositionView position) const {
  size_t index = Home(tag);
  while (slots[index] != 0 &&
         (TagIn(slots[index]) != tag || Borrowed(slots[index])->position() != position)) {
    index = Next(index);
  }
  return index;
}

size_t RecordCache::Shard::Seek(Tag tag, Slot marks) const {
  size_t index = Home(tag);
  while (slots[index] != 0 && (TagIn(slots[index]) != tag || (slots[index] & marks) != marks))
    index = Next(index);
  return index;
}

void RecordCache::Shard::Grow() {
  // The allocator keeps some of each size that it has seen, so small tables skip most sizes.
  constexpr size_t kSmall = 1024;
  const size_t size =
      slots.size() < kSmall ? std::min(slots.size() * 4, kSmall) : slots.size() * 5 / 4;
  for (const Slot slot : std::exchange(slots, std::vector<Slot>(size))) {
    if (slot == 0) continue;
    size_t index = Home(TagIn(slot));
    while (slots[index] != 0) index = Next(index);
    slots[index] = slot;
  }
}

// Moves later slots of the run back, so that no probe stops short at the gap.
void RecordCache::Shard::Vacate(size_t index) {
  const auto distance = [&](size_t from, size_t to) {
    return to >= from ? to - from : to + slots.size() - from;
  };
  for (size_t later = Next(index); slots[later] != 0; later = Next(later)) {
    if (distance(Home(TagIn(slots[later])), later) < distance(index, later)) continue;
    slots[index] = slots[later];
    index = later;
  }
  slots[index] = 0;
  --used;
}

Record RecordCache::Find(PositionView position) {
  const Place place = PlaceOf(position);
  Shard& shard = shards_[place.shard];
  Slot& slot = shard.slots[shard.Locate(place.tag, position)];
  if (slot != 0 && (slot & kRecentlyUsed) == 0) slot |= kRecentlyUsed;
  return *Borrowed(slot);
}

void RecordCache::Put(Record record, bool dirty) {
  const Place place = PlaceOf(record.position());
  Shard& shard = shards_[place.shard];
  if (5 * (shard.used + 1) > 4 * shard.slots.size()) shard.Grow();
  Slot& slot = shard.slots[shard.Locate(place.tag, record.position())];
  const size_t cost = CostOf(record);
  const size_t old_cost = slot == 0 ? 0 : CostOf(Record::Adopt(AddressIn(slot)));
  shard.used += slot == 0 ? 1 : 0;
  bytes_ += cost - old_cost;
  if ((slot & kDirty) != 0) {
    dirty_bytes_ += cost - old_cost;
  } else if (dirty) {
    dirty_bytes_ += cost;
    dirty_.push_back(place);
  }
  const uintptr_t address = std::move(record).Surrender();
  CHORD_CHECK(AddressIn(address) == address);
  slot = Slot{place.tag} << kAddressBits | address | (slot & (kDirty | kRecentlyUsed)) |
         (dirty ? kDirty : 0);
  // Sweep in proportion to what came in: when all is pinned, a whole turn would free nothing.
  const size_t most_shards = std::min(kShards, 2 + cost / 256);
  for (size_t swept = 0; bytes_ > capacity_bytes_ && swept < most_shards; ++swept) {
    EvictFromNextShard();
  }
}

std::vector<Record> RecordCache::TakeDirty(size_t most) {
  const size_t count = std::min(most, dirty_.size());
  std::vector<Record> records;
  records.reserve(count);
  for (std::span<const Place> rest = std::span(dirty_).last(count); !rest.empty();) {
    const std::span<const Place> some = rest.first(std::min(kPrefetchedAtOnce, rest.size()));
    Prefetch(some, 1);
    for (const auto& [shard_index, tag] : some) {
      Shard& shard = shards_[shard_index];
      Slot& slot = shard.slots[shard.Seek(tag, kDirty)];
      CHORD_CHECK(slot != 0);
      slot &= ~kDirty;
      dirty_bytes_ -= CostOf(records.emplace_back(*Borrowed(slot)));
    }
    rest = rest.subspan(some.size());
  }
  dirty_.resize(dirty_.size() - count);
  if (dirty_.empty()) dirty_.shrink_to_fit();
  return records;
}

void RecordCache::Prefetch(std::span<const PositionView> positions) const {
  std::array<Place, kPrefetchedAtOnce> places;
  while (!positions.empty()) {
    const size_t count = std::min(places.size(), positions.size());
    std::ranges::transform(positions.first(count), places.begin(), PlaceOf);
    Prefetch(std::span(places).first(count), 3 * kCacheLine);
    positions = positions.subspan(count);
  }
}

void RecordCache::Prefetch(std::span<const Place> places, size_t bytes) const {
  for (const auto& [shard, tag] : places)
    __builtin_prefetch(&shards_[shard].slots[shards_[shard].Home(tag)]);
  for (const auto& [shard, tag] : places)
    Borrowed(shards_[shard].slots[shards_[shard].Seek(tag, 0)])->Prefetch(bytes);
  // Or GCC takes this for a function without effects, and drops its calls.
  asm volatile("");
}

void RecordCache::Remove(Shard& shard, size_t index) {
  bytes_ -= CostOf(Record::Adopt(AddressIn(shard.slots[index])));
  shard.Vacate(index);
}

void RecordCache::Forget(const Record& erasure) {
  const Place place = PlaceOf(erasure.position());
  Shard& shard = shards_[place.shard];
  const size_t index = shard.Locate(place.tag, erasure.position());
  if (shard.slots[index] != 0 && (shard.slots[index] & kDirty) == 0 &&
      Borrowed(shard.slots[index])->encoded().data() == erasure.encoded().data()) {
    Remove(shard, index);
  }
}

void RecordCache::EvictFromNextShard() {
  constexpr size_t kLookAhead = 8;
  const auto is_cold = [](Slot slot) {
    return slot != 0 && (slot & (kDirty | kRecentlyUsed)) == 0;
  };
  hand_ = (hand_ + 1) % kShards;
  Shard& shard = shards_[hand_];
  for (size_t index = 0; index < shard.slots.size();) {
    const Slot ahead = shard.slots[std::min(index + kLookAhead, shard.slots.size() - 1)];
    if (is_cold(ahead)) Borrowed(ahead)->Prefetch(1);
    Slot& slot = shard.slots[index];
    const bool evict = is_cold(slot) && !Borrowed(slot)->shared();
    slot &= ~kRecentlyUsed;
    if (evict) {
      Remove(shard, index);  // Which may move another record here.
      has_evicted_ = true;
    } else {
      ++index;
    }
  }
}

}  // namespace chord
