#pragma once

#include <map>
#include <string>
#include <vector>

#include "node/ring/ranges.h"
#include "node/ring/ring_map.h"
#include "node/ring/roster.h"
#include "node/ring/shares.h"

namespace chord {

// A ring on paper, changed by the same code as a live one.
struct ModelRing {
  Roster roster() { return {settings, nodes, layout}; }
  RingMap Map() const;
  // Of the nodes that take arcs.
  std::map<NodeId, Load> Shares();
  // Has an ordered ring's ranges, which must have their counts, merge and move.
  void Arrange(std::vector<Range>& ranges);

  v1::RingSettings settings;
  Roster::Nodes nodes;
  v1::Layout layout;
};

// What a change does to some keys, as fractions of them all.
class Comparison {
 public:
  // The voters come with the leader first.
  void Add(const NodeList& before, const NodeList& after, double weight);
  // Every position, each stretch by its part of the ring or, if there are `ranges`, of their keys.
  void AddRing(const RingMap& before, const RingMap& after, const std::vector<Range>& ranges = {});

  Load Before(NodeId node) const { return Scaled(before_, node); }
  Load After(NodeId node) const { return Scaled(after_, node); }
  // How far the fullest node is above its share: 1 if none is.
  Load ImbalanceBefore(const std::map<NodeId, Load>& shares) const {
    return Imbalance(before_, shares);
  }
  Load ImbalanceAfter(const std::map<NodeId, Load>& shares) const {
    return Imbalance(after_, shares);
  }

  double keys_moved() const { return new_leader_ / total_; }
  double copies_moved() const { return new_copies_ / copies_; }

 private:
  using Loads = std::map<NodeId, Load>;

  Load Scaled(const Loads& loads, NodeId node) const;
  Load Imbalance(const Loads& loads, const Loads& shares) const;

  Loads before_;
  Loads after_;
  double total_ = 1e-300;
  double copies_ = 1e-300;
  double new_leader_ = 0;
  double new_copies_ = 0;
};

}  // namespace chord
