// Chooses tokens so that every node gets its fair share of the ring, both of copies and of
// leadership, and so that a node's loss spreads over many others.
#pragma once

#include <vector>

#include "absl/container/flat_hash_set.h"
#include "node/ring/descriptor.h"

namespace chord {

struct BalancedRing {
  IdSpace space;
  size_t replicas = 0;
  uint32_t buckets = 0;   // If the keys are at only so many evenly spaced ids.
  bool may_shift = true;  // Not worth it if the lengths of arcs say nothing about their keys.
  // Those that take arcs. Their tokens are changed in place, unless they are explicit ones.
  std::vector<Descriptor*> nodes;
  // Ids that other nodes hold.
  absl::flat_hash_set<Id> reserved;
};

// Gives one of the nodes this many tokens, which must fit the ring. The last node may have none
// yet. Other nodes' tokens move only if that is not enough.
//
// The result depends on the nodes' order, zones and tokens, and not on their ids.
void ResizeNode(const BalancedRing& ring, Descriptor& node, size_t tokens);

// Shifts tokens a little, if some node has too much: after a leave, or a change of zone.
void LevelRing(const BalancedRing& ring);

}  // namespace chord
