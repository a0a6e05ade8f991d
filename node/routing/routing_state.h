#pragma once

#include <map>

#include "chord/peer/routing.pb.h"
#include "node/routing/directory.h"
#include "node/routing/liveness.h"
#include "node/routing/options.h"

namespace chord {

// What a node knows of the ring, shared by the parts of its Router.
struct RoutingState {
  RoutingState(const v1::RingSettings& ring, const DescriptorPtr& self,
               const RoutingOptions& routing_options, const Clock& node_clock)
      : options(routing_options),
        replicas(ring.replicas()),
        clock(node_clock),
        directory(SpaceOf(ring), self),
        liveness(options, clock) {
    options.successors = std::max(options.successors, replicas);
  }

  NodeId self() const { return directory.self_id(); }
  const TokenTable& table() const { return directory.table(); }
  const IdSpace& space() const { return table().space(); }

  Health HealthOf(NodeId node) const {
    return node == self() ? Health::kUp : liveness.HealthOf(node);
  }

  // Filters for the token table.
  auto up() const {
    return [this](NodeId node) { return HealthOf(node) == Health::kUp; };
  }
  auto not_down() const {
    return [this](NodeId node) { return HealthOf(node) != Health::kDown; };
  }
  auto takes_arcs() const {
    return [this](NodeId node) { return TakesArcs(*directory.Find(node), liveness.IsDead(node)); };
  }

  // Whether this node aims to know every other.
  bool caches_whole_ring() const { return table().node_count() <= options.route_cache; }

  // This node's token that owns the id, if that is plain from the table. A predecessor that is down
  // still bounds it, since the table may lack the nodes before that one.
  std::optional<Token> OwnTokenFor(Id id) const {
    const std::optional<Token> next = table().Successor(id, [](NodeId) { return true; });
    return next && next->node == self() ? next : std::nullopt;
  }

  std::vector<Token> WantedVoters(Id id) const {
    return table().Replicas(id, replicas, takes_arcs());
  }

  // Adds the nodes that it takes to place the arcs on both sides of a token.
  void AddPlacementPeers(Token of, absl::btree_set<NodeId>& nodes) const {
    table().AddNeighbours(of, replicas, takes_arcs(), nodes);
    const auto other = [&](NodeId node) { return node != of.node && takes_arcs()(node); };
    for (const Token& voter : table().Replicas(of.id, replicas, other)) nodes.insert(voter.node);
  }

  void Describe(Token token, v1::TokenHolder& holder) const {
    holder.set_token(token.id);
    holder.set_node_id(Raw(token.node));
    holder.set_confirmed(HealthOf(token.node) == Health::kUp);
    holder.set_address(token.node == self() ? directory.self().address()
                                            : liveness.AddressOf(token.node));
  }

  RoutingOptions options;
  size_t replicas;
  const Clock& clock;
  Directory directory;
  Liveness liveness;
  std::map<NodeId, peer::Routing> outbox;
  uint64_t layout_version = 0;  // Only passed on, in pings and pongs.
};

}  // namespace chord
