#include "node/storage/record_cache.h"

#include <xxhash.h>

#include "node/ring/basics.h"

namespace chord {
namespace {

constexpr int kAddressBits = 48;
constexpr size_t kCacheLine = 64;

uint16_t TagIn(uint64_t slot) { return slot >> kAddressBits; }
uintptr_t AddressIn(uint64_t slot) { return slot & ((uint64_t{1} << kAddressBits) - 1); }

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

void RecordCache::Shard::Grow() {
  for (const Slot slot : std::exchange(slots, std::vector<Slot>(slots.size() * 3 / 2 + 2))) {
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

Record RecordCache::Find(PositionView position) const {
  const Place place = PlaceOf(position);
  const Shard& shard = shards_[place.shard];
  const Borrowed found(shard.slots[shard.Locate(place.tag, position)]);
  if (*found) found->set_recently_used(true);
  return *found;
}

void RecordCache::Put(Record record) {
  const Place place = PlaceOf(record.position());
  Shard& shard = shards_[place.shard];
  if (5 * (shard.used + 1) > 4 * shard.slots.size()) shard.Grow();
  Slot& slot = shard.slots[shard.Locate(place.tag, record.position())];
  if (slot == 0) {
    ++shard.used;
  } else {
    bytes_ -= CostOf(Record::Adopt(AddressIn(slot)));
  }
  const size_t cost = CostOf(record);
  bytes_ += cost;
  const uintptr_t address = std::move(record).Surrender();
  CHORD_CHECK(AddressIn(address) == address);
  slot = Slot{place.tag} << kAddressBits | address;

  // Sweep in proportion to what came in: when all is pinned, a whole turn would free nothing.
  const size_t most_shards = std::min(kShards, 2 + cost / 256);
  for (size_t swept = 0; bytes_ > capacity_bytes_ && swept < most_shards; ++swept) {
    EvictFromNextShard();
  }
}

void RecordCache::Prefetch(std::span<const PositionView> positions) const {
  constexpr size_t kAtOnce = 64;
  std::array<Place, kAtOnce> places;
  while (!positions.empty()) {
    const size_t count = std::min(kAtOnce, positions.size());
    for (size_t i = 0; i < count; ++i) {
      places[i] = PlaceOf(positions[i]);
      const Shard& shard = shards_[places[i].shard];
      __builtin_prefetch(&shard.slots[shard.Home(places[i].tag)]);
    }
    for (const auto& [shard_index, tag] : std::span(places).first(count)) {
      const Shard& shard = shards_[shard_index];
      size_t index = shard.Home(tag);
      while (shard.slots[index] != 0 && TagIn(shard.slots[index]) != tag) index = shard.Next(index);
      if (shard.slots[index] != 0) Borrowed(shard.slots[index])->Prefetch(3 * kCacheLine);
    }
    positions = positions.subspan(count);
  }
}

void RecordCache::Remove(Shard& shard, size_t index) {
  bytes_ -= CostOf(Record::Adopt(AddressIn(shard.slots[index])));
  shard.Vacate(index);
}

void RecordCache::Forget(const Record& erasure) {
  const Place place = PlaceOf(erasure.position());
  Shard& shard = shards_[place.shard];
  const size_t index = shard.Locate(place.tag, erasure.position());
  if (shard.slots[index] != 0 &&
      Borrowed(shard.slots[index])->encoded().data() == erasure.encoded().data()) {
    Remove(shard, index);
  }
}

void RecordCache::EvictFromNextShard() {
  constexpr size_t kLookAhead = 8;
  hand_ = (hand_ + 1) % kShards;
  Shard& shard = shards_[hand_];
  for (size_t index = 0; index < shard.slots.size();) {
    Borrowed(shard.slots[std::min(index + kLookAhead, shard.slots.size() - 1)])->Prefetch(1);
    bool evict = false;
    if (const Borrowed record(shard.slots[index]); *record) {
      evict = !record->recently_used() && !record->shared();
      record->set_recently_used(false);
    }
    if (evict) {
      Remove(shard, index);  // Which may move another record here.
      has_evicted_ = true;
    } else {
      ++index;
    }
  }
}

}  // namespace chord
