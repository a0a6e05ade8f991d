#include "node/core/ring_clock.h"

#include <algorithm>

namespace chord {
namespace {

using std::chrono::seconds;

constexpr int64_t kToleranceMs = 500;
constexpr seconds kLongestRoundTrip{1};  // So that a sample is off by the tolerance at most.
constexpr seconds kStall{1};
constexpr seconds kSampleLife{30};
constexpr size_t kMostSamples = 8;

bool Agree(int64_t a, int64_t b) { return std::abs(a - b) <= kToleranceMs; }

}  // namespace

RingClock::RingClock(const Clock& clock)
    : clock_(clock),
      last_turn_(clock.now),
      sampling_since_(clock.now),
      own_(clock.wall - MonotonicMs()),
      offset_(own_) {}

void RingClock::Advance() {
  const int64_t before = std::exchange(own_, clock_.wall - MonotonicMs());
  // A pause looks the same as a leap of the monotonic clock, which all offsets depend on.
  const bool stalled = clock_.now - std::exchange(last_turn_, clock_.now) > kStall;
  const bool stepped = !Agree(own_, before);
  if (!stepped && offset_ == before) offset_ = own_;
  if (!stalled && !stepped) return;
  samples_.clear();
  sampling_since_ = clock_.now;
  lowest_ = INT64_MAX;
  stepped_ = true;
  agreed_ = agreed_ && !stalled;
}

void RingClock::OnSample(NodeId peer, Time asked_at, UnixMs wall) {
  const Duration round_trip = clock_.now - asked_at;
  if (asked_at < sampling_since_ || round_trip < Duration() || round_trip > kLongestRoundTrip)
    return;
  alone_ = false;
  std::erase_if(samples_, [&](const Sample& sample) {
    return sample.peer == peer || clock_.now - sample.at > kSampleLife;
  });
  if (samples_.size() == kMostSamples) samples_.erase(samples_.begin());
  samples_.push_back({peer, wall + Millis(round_trip / 2) - MonotonicMs(), clock_.now});

  if (const std::optional<int64_t> majority = Majority()) {
    offset_ = *majority;
    agreed_ = true;
    stepped_ = false;
    highest_ = INT64_MIN;
  } else if (!agreed_) {
    lowest_ =
        absl::c_min_element(samples_, [](auto& a, auto& b) { return a.offset < b.offset; })->offset;
    highest_ = std::max(highest_, samples_.back().offset);
  }
}

std::optional<int64_t> RingClock::Majority() const {
  const auto wins = [this](int64_t offset) {
    const auto votes = static_cast<size_t>(
        absl::c_count_if(samples_, [&](const Sample& s) { return Agree(s.offset, offset); }) +
        (Agree(own_, offset) ? 1 : 0));
    return 2 * votes > samples_.size() + 1;
  };
  if (wins(own_)) return own_;
  const auto winner = absl::c_find_if(samples_, [&](const Sample& s) { return wins(s.offset); });
  return winner == samples_.end() ? std::nullopt : std::optional(winner->offset);
}

RingTime RingClock::Now() const {
  const int64_t now = MonotonicMs();
  if (agreed_ || alone_) return {now + offset_, now + offset_};
  return {.earliest = samples_.empty() ? 0 : now + std::min({offset_, own_, lowest_}),
          .latest = now + std::max({offset_, own_, highest_})};
}

}  // namespace chord
