#pragma once

#include <optional>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/btree_set.h"
#include "absl/functional/function_ref.h"
#include "node/ring/basics.h"
#include "node/ring/descriptor.h"
#include "node/ring/id_space.h"
#include "node/ring/zones.h"

namespace chord {

struct Token {
  Id id = 0;
  NodeId node = NodeId::kNone;
  auto operator<=>(const Token&) const = default;
};

// The known tokens, sorted. Predecessors, successor lists, fingers and placement are all read from
// it, each through a filter that says which nodes count.
class TokenTable {
 public:
  using Filter = absl::FunctionRef<bool(NodeId)>;

  explicit TokenTable(IdSpace space) : space_(space) {}

  const IdSpace& space() const { return space_; }
  size_t size() const { return tokens_.size(); }
  size_t node_count() const { return node_count_; }

  // The node must not be in the table.
  void Add(const Descriptor& node);
  void RemoveIf(Filter doomed);

  // The first token at or after `id`, and the last one before it.
  std::optional<Token> Successor(Id id, Filter counts) const;
  std::optional<Token> Predecessor(Id id, Filter counts) const;

  // The first token of each of the first `nodes` distinct nodes at or after `id`.
  std::vector<Token> DistinctFrom(Id id, size_t nodes, Filter counts) const;

  // The wanted voters of `id`, clockwise. Without zones, the same as DistinctFrom.
  std::vector<Token> Replicas(Id id, size_t replicas, Filter counts) const;

  // The tokens after `of`, as far as it takes to reach `nodes` other nodes, since a crash takes
  // all of a node's tokens at once. Empty only if no token counts.
  std::vector<Token> SuccessorList(Token of, size_t nodes, Filter counts) const;

  // The fingers of `token`, nearest first, without repeats.
  std::vector<Token> Fingers(Id token, Filter counts) const;

  // Adds the nodes of the predecessor and the successor list of `of`.
  void AddNeighbours(Token of, size_t successors, Filter counts,
                     absl::btree_set<NodeId>& nodes) const;

  // The nodes in the predecessors, successor lists and fingers of all tokens of `node`.
  absl::btree_set<NodeId> RoutingPeers(const Descriptor& node, size_t successors,
                                       Filter counts) const;

 private:
  void Sort() const;
  size_t LowerBound(Id id) const;

  // Calls `visit` on each token clockwise from `id`, once round at most, until it returns false.
  template <typename Visit>
  void Walk(Id id, Visit visit) const;

  IdSpace space_;
  // Sorted on first use, so that adding many nodes costs one sort. So even reads need a lock.
  mutable std::vector<Token> tokens_;
  mutable size_t sorted_ = 0;
  size_t node_count_ = 0;
  // Of the nodes that have a zone.
  absl::btree_map<NodeId, ZoneId> zone_of_;
  absl::btree_map<ZoneId, NodeList> zones_;
};

}  // namespace chord
