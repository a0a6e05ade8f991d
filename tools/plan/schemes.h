// What one change of nodes does to some keys, under each way of sharding them.
#pragma once

#include <string>
#include <vector>

#include "node/ring/shares.h"

namespace chord {

struct PlannedChange {
  // Each node's tokens, which are its weight. 0 for one that isn't there. Both have one length.
  std::vector<uint32_t> before;
  std::vector<uint32_t> after;
  uint32_t replicas = 3;
  uint32_t buckets = 1024;
};

struct SchemeResult {
  std::string scheme;
  // The fullest node, relative to its share.
  Load imbalance_before;
  Load imbalance_after;
  double keys_moved = 0;    // Those that get another leader.
  double copies_moved = 0;  // Of all copies afterwards, those that are new.
};

// The keys are sorted and distinct, and there is one at least.
std::vector<SchemeResult> CompareSchemes(const std::vector<std::string>& keys,
                                         const PlannedChange& change);

}  // namespace chord
