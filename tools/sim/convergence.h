#pragma once

#include <string>

#include "tools/sim/cluster.h"

namespace chord::sim {

// Returns what still keeps the running machines from being one ideal ring, or nothing: exact
// predecessors, successors and fingers; every record on exactly its wanted voters; no tombstones
// or expired keys; few fragments; and `chord status` in agreement.
//
// The ideal is worked out by brute force, without the product's own placement or routing code.
std::string FindImperfection(Cluster& cluster);

// Runs until the ring is ideal, or fails the run after `limit`.
bool Converge(Cluster& cluster, Duration limit);

}  // namespace chord::sim
