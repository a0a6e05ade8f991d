#pragma once

#include <vector>

#include "node/core/member.h"

namespace chord::redis {

// The ring as a Redis Cluster: each slot's master is its wanted leader or, if that has no Redis
// port, the next node clockwise that has. Any node serves any key, so a wrong entry costs a hop.
class SlotMap {
 public:
  struct Range {
    uint32_t first = 0;
    uint32_t last = 0;
    Arc arc;
    DescriptorPtr master;
  };

  // Ascending, and covering every slot. The ring must have slots.
  const std::vector<Range>& Ranges(const Member& member);
  // The other node that should serve the slot; null if this one should, or can't tell.
  const Descriptor* OtherMaster(const Member& member, uint32_t slot);
  std::vector<Arc> OwnArcs(const Member& member);

 private:
  std::vector<Range> ranges_;
  uint64_t epoch_ = 0;
};

}  // namespace chord::redis
