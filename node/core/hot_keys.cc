#include "node/core/hot_keys.h"

#include <xxhash.h>

namespace chord {
namespace {

constexpr uint32_t kSampleEvery = 32;
constexpr size_t kBytesPerRequest = 2 << 10;
constexpr size_t kKeysTracked = 32;
constexpr std::chrono::seconds kPeriod{2};
constexpr uint64_t kLeastHotPart = 64;

}  // namespace

// The Misra-Gries summary: a count never exceeds the truth, and no frequent key is lost.
void HotKeys::Sample(PositionView position, size_t bytes, bool from_client) {
  const uint64_t requests = bytes >= kBytesAlwaysSampled ? 1 : kSampleEvery;
  if (countdown_ == 0) countdown_ = 1 + random_.Below(2 * kSampleEvery - 1);
  const uint64_t work = requests * (1 + bytes / kBytesPerRequest);
  work_ += work;
  const uint64_t hash = XXH3_64bits(position.data(), position.size());
  auto key = absl::c_find_if(keys_, [hash](const Key& k) { return k.hash == hash; });
  if (key == keys_.end() && keys_.size() == kKeysTracked) {
    for (Key& other : keys_) other.work -= std::min(other.work, work);
    std::erase_if(keys_, [](const Key& other) { return other.work == 0 && !other.hot; });
    return;
  }
  if (key == keys_.end()) key = keys_.insert(key, {.position = Position(position), .hash = hash});
  key->work += work;
  key->requests += from_client ? requests : 0;
  if (!key->hot) Judge(*key);
}

void HotKeys::Judge(Key& key) {
  key.hot = key.work >= std::max(least_work_, work_ / kLeastHotPart);
  if (key.hot) hot_heads_ |= uint64_t{1} << Head(key.position) % 61;
}

bool HotKeys::Find(PositionView position) const {
  return absl::c_any_of(keys_, [&](const Key& key) { return key.hot && key.position == position; });
}

void HotKeys::Tick() {
  if (clock_.now - period_started_ < kPeriod) return;
  const uint64_t ms = Millis(clock_.now - std::exchange(period_started_, clock_.now));
  hot_heads_ = 0;
  for (Key& key : keys_) {
    Judge(key);
    key.requests_per_second = std::exchange(key.requests, 0) * 1000 / ms;
    key.work = 0;
  }
  std::erase_if(keys_, [](const Key& key) { return !key.hot; });
  work_ = 0;
}

}  // namespace chord
