// What each node ought to hold.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "node/ring/descriptor.h"
#include "node/ring/zones.h"

namespace chord {

// As fractions of all keys.
struct Load {
  double copies = 0;
  double leads = 0;
};

ZoneId ZoneOf(const Descriptor& node);

struct Claimant {
  double weight = 0;
  ZoneId zone = 0;
};

// A node's weight is its number of tokens.
inline Claimant ClaimOf(const Descriptor& node) { return {1.0 * node.tokens_size(), ZoneOf(node)}; }

ZoneQuota QuotaOf(std::span<const Claimant> nodes, size_t replicas);

// In proportion to weight, as far as the rule for replicas allows: a node holds one copy of a key
// at most, and a zone its quota.
std::vector<Load> FairShares(std::span<const Claimant> nodes, size_t replicas);

// Divides the copies that each zone's nodes hold among them, by weight and up to one of each key.
std::vector<double> SharesWithinZones(std::span<const Claimant> nodes,
                                      std::span<const double> held);

}  // namespace chord
