// Chooses tokens so that every node gets its fair share of the ring, both of copies and of
// leadership, and so that a node's loss spreads over many others.
#pragma once

#include <cmath>
#include <cstdint>
#include <utility>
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

// How far the search for a new node's tokens has got.
struct JoinSearch {
  // Whether some node is left too full, and what moves as a multiple of the new node's share.
  using Harm = std::pair<bool, double>;

  uint64_t attempts = 0;
  uint64_t work = 0;
  uint64_t best_attempt = 0;
  Harm least_harm{true, INFINITY};
};

// These give a node this many tokens, which must fit the ring. Other nodes' tokens move only if
// that is not enough. The result depends on the nodes' order, zones and tokens, and not on their
// ids.
//
// A new node is the ring's last. Rarely, it takes several calls: until then they change no tokens,
// and return false.
bool PlaceNewNode(const BalancedRing& ring, Descriptor& node, size_t tokens, JoinSearch& search);
void ResizeNode(const BalancedRing& ring, Descriptor& node, size_t tokens);

// Shifts tokens a little, if some node has too much: after a leave, or a change of zone.
void LevelRing(const BalancedRing& ring);

}  // namespace chord
