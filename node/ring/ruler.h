#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>

#include "node/ring/id_space.h"

namespace chord {

// How many of the 2^64 heads each of so many buckets has. There are two at least.
inline uint64_t BucketWidth(uint32_t buckets) { return (UINT64_MAX - buckets + 1) / buckets + 1; }

// Measures stretches of the ring by the share of all keys that they get. With buckets, that comes
// in steps.
class Ruler {
 public:
  Ruler(IdSpace space, uint32_t buckets)
      : space_(space),
        buckets_(buckets),
        width_(buckets == 0 ? 1 : BucketWidth(buckets)),
        unit_(std::ldexp(1.0, -space.bits())) {}

  // The smallest step; 0 without buckets.
  double grain() const { return buckets_ == 0 ? 0 : 1.0 / buckets_; }

  // Of (from, to]. Equal ends mean the whole ring.
  double Length(Id from, Id to) const {
    if (buckets_ == 0) return (static_cast<double>(space_.Distance(from + 1, to)) + 1) * unit_;
    return static_cast<double>(BucketsUpTo(to) + (to <= from ? buckets_ : 0) - BucketsUpTo(from)) *
           grain();
  }

  // How many ids past `from`, from 1 to `most`, a stretch of about this length ends. With buckets,
  // it ends midway between two, which leaves room for other tokens on both sides.
  uint64_t Reach(Id from, double length, uint64_t most) const {
    if (buckets_ == 0)
      return std::min(static_cast<uint64_t>(std::clamp(length / unit_, 1.0, 0x1.fp63)), most);
    const auto count = static_cast<uint64_t>(std::lround(std::max(length, 0.0) * buckets_));
    const auto to_bucket = [&](uint64_t ahead) {
      return space_.Distance(from, (BucketsUpTo(from) + ahead - 1) % buckets_ * width_ >> shift());
    };
    const uint64_t low = std::clamp<uint64_t>(count == 0 ? 1 : to_bucket(count), 1, most);
    return std::midpoint(low, std::clamp(to_bucket(count + 1) - 1, low, most));
  }

 private:
  int shift() const { return IdSpace::kMaxBits - space_.bits(); }
  uint64_t BucketsUpTo(Id id) const {
    return std::min<uint64_t>((((id + 1) << shift()) - 1) / width_ + 1, buckets_);
  }

  IdSpace space_;
  uint32_t buckets_;
  uint64_t width_;
  double unit_;
};

}  // namespace chord
