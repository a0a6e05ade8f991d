// The rule for replicas: the first nodes clockwise that keep them as evenly spread over zones as
// the ring allows. A node without a zone is a zone of its own.
#pragma once

#include <cstdint>
#include <span>

#include "absl/algorithm/container.h"
#include "absl/container/inlined_vector.h"

namespace chord {

// Any number that tells one zone from the others.
using ZoneId = uint64_t;

// Every zone may hold `most - 1` of a key's replicas, and `at_most` zones one more.
struct ZoneQuota {
  // From the number of nodes in each zone. Neither zones nor nodes need counting past `replicas`.
  static ZoneQuota For(size_t replicas, std::span<const size_t> zone_sizes) {
    ZoneQuota quota;
    for (size_t most = 1; quota.replicas < replicas; ++most) {
      const size_t zones =
          absl::c_count_if(zone_sizes, [most](size_t size) { return size >= most; });
      if (zones == 0) break;
      quota.most = most;
      quota.at_most = std::min(zones, replicas - quota.replicas);
      quota.replicas += quota.at_most;
    }
    return quota;
  }

  size_t replicas = 0;  // Fewer than wanted in a small ring.
  size_t most = 1;
  size_t at_most = 0;
};

// Is offered the zones of distinct nodes, clockwise.
class ReplicaPicker {
 public:
  explicit ReplicaPicker(const ZoneQuota& quota) : quota_(quota) {}

  bool full() const { return taken_.size() == quota_.replicas; }

  bool Take(ZoneId zone) {
    const size_t count = absl::c_count(taken_, zone) + 1;
    if (count > quota_.most || (count == quota_.most && quota_.at_most == 0)) return false;
    if (count == quota_.most) --quota_.at_most;
    taken_.push_back(zone);
    return true;
  }

 private:
  ZoneQuota quota_;
  absl::InlinedVector<ZoneId, 8> taken_;
};

}  // namespace chord
