#pragma once

#include <functional>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/btree_set.h"
#include "node/routing/lookups.h"
#include "node/routing/routing_state.h"

namespace chord {

// Keeps the directory true to the ring: Chord's stabilize, notify and fix_fingers, done per peer
// and not per token. Each period costs a fixed number of messages, whatever the ring's size.
//
// As in Zave's corrected Chord, hearsay displaces nobody: a successor is kept until a closer node
// has answered, and each answer brings that node's successor list along.
class Stabilizer {
 public:
  // Adds the nodes that others need remembered.
  using Pins = std::function<void(absl::btree_set<NodeId>&)>;

  Stabilizer(RoutingState& state, Lookups& lookups, Pins pins)
      : state_(state), lookups_(lookups), pins_(std::move(pins)) {}

  // Handles the gossip in a message.
  void Receive(NodeId from, const peer::Routing& message);
  void Learn(const peer::Introduction& introduction);
  void Introduce(NodeId node, peer::Introduction& introduction) const;

  // Fetches a node's descriptor from `source`, unless it was just asked for.
  void Describe(NodeId node, NodeId source);

  void FixAllFingers();
  void OnHealthChange(NodeId node);
  void Tick();
  // Catches up with changes to the directory and to peers' health.
  void Refresh();

  bool Wants(NodeId node) const;
  bool PeersContacted() const;

 private:
  void Stabilize(NodeId neighbour);
  void Notify(NodeId from, uint64_t version);
  void AnswerStabilize(NodeId from, const peer::Stabilize& request);
  void FixFingers();
  std::optional<Id> NextFingerStart();
  void FindPinned();
  void Prune();

  RoutingState& state_;
  Lookups& lookups_;
  Pins pins_;

  // The first successors and predecessors, each with the own tokens that it is next to.
  absl::btree_map<NodeId, std::vector<Id>> neighbours_;
  absl::btree_set<NodeId> needed_;
  absl::btree_set<NodeId> pinned_;
  uint64_t refreshed_generation_ = 0;

  Time next_round_;
  NodeId last_neighbour_ = NodeId::kNone;
  NodeId last_checked_ = NodeId::kNone;
  absl::btree_map<NodeId, Time> described_at_;

  size_t next_finger_ = 0;  // Counts through (token, bit).
  size_t hurry_until_finger_ = 0;
  bool fixing_finger_ = false;
};

}  // namespace chord
