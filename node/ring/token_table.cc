#include "node/ring/token_table.h"

#include <algorithm>
#include <bit>

#include "node/ring/shares.h"

namespace chord {

void TokenTable::Add(const Descriptor& node) {
  if (node.tokens().empty()) return;
  for (const Id id : node.tokens()) tokens_.push_back({id, IdOf(node)});
  ++node_count_;
  if (node.zone().empty()) return;
  zones_[zone_of_[IdOf(node)] = ZoneOf(node)].push_back(IdOf(node));
}

void TokenTable::Sort() const {
  if (sorted_ == tokens_.size()) return;
  const auto added =
      tokens_.begin() + static_cast<ptrdiff_t>(std::exchange(sorted_, tokens_.size()));
  std::sort(added, tokens_.end());
  std::inplace_merge(tokens_.begin(), added, tokens_.end());
}

void TokenTable::RemoveIf(Filter doomed) {
  Sort();
  absl::btree_set<NodeId> removed;
  std::erase_if(tokens_, [&](const Token& token) {
    if (!doomed(token.node)) return false;
    removed.insert(token.node);
    return true;
  });
  sorted_ = tokens_.size();
  node_count_ -= removed.size();
  for (const NodeId node : removed) {
    const auto zone = zone_of_.extract(node);
    if (!zone) continue;
    NodeList& members = zones_[zone.mapped()];
    members.erase(absl::c_find(members, node));
    if (members.empty()) zones_.erase(zone.mapped());
  }
}

size_t TokenTable::LowerBound(Id id) const {
  Sort();
  return std::partition_point(tokens_.begin(), tokens_.end(),
                              [id](const Token& token) { return token.id < id; }) -
         tokens_.begin();
}

template <typename Visit>
void TokenTable::Walk(Id id, Visit visit) const {
  size_t index = LowerBound(id);
  for (size_t seen = 0; seen < tokens_.size(); ++seen, ++index) {
    if (index == tokens_.size()) index = 0;
    if (!visit(tokens_[index])) return;
  }
}

std::optional<Token> TokenTable::Successor(Id id, Filter counts) const {
  std::optional<Token> found;
  Walk(id, [&](const Token& token) {
    if (counts(token.node)) found = token;
    return !found;
  });
  return found;
}

std::optional<Token> TokenTable::Predecessor(Id id, Filter counts) const {
  size_t index = LowerBound(id);
  for (size_t seen = 0; seen < tokens_.size(); ++seen) {
    index = (index == 0 ? tokens_.size() : index) - 1;
    if (counts(tokens_[index].node)) return tokens_[index];
  }
  return std::nullopt;
}

std::vector<Token> TokenTable::DistinctFrom(Id id, size_t nodes, Filter counts) const {
  std::vector<Token> found;
  NodeList seen;
  Walk(id, [&](const Token& token) {
    if (!Contains(seen, token.node)) {
      seen.push_back(token.node);
      if (counts(token.node)) found.push_back(token);
    }
    return found.size() < nodes && seen.size() < node_count_;
  });
  return found;
}

std::vector<Token> TokenTable::Replicas(Id id, size_t replicas, Filter counts) const {
  if (zones_.empty()) return DistinctFrom(id, replicas, counts);
  absl::InlinedVector<size_t, 8> sizes;
  for (auto zone = zones_.begin(); zone != zones_.end() && sizes.size() < replicas; ++zone) {
    size_t size = 0;
    for (const NodeId node : zone->second) {
      if (counts(node) && ++size == replicas) break;
    }
    if (size > 0) sizes.push_back(size);
  }
  if (sizes.size() < replicas && zone_of_.size() < node_count_) {
    const auto unzoned = [&](NodeId node) { return !zone_of_.contains(node) && counts(node); };
    sizes.insert(sizes.end(), DistinctFrom(id, replicas, unzoned).size(), 1);
  }

  ReplicaPicker picker(ZoneQuota::For(replicas, sizes));
  std::vector<Token> found;
  Walk(id, [&](const Token& token) {
    if (picker.full()) return false;
    const auto zone = zone_of_.find(token.node);
    if (absl::c_none_of(found, [&](const Token& t) { return t.node == token.node; }) &&
        counts(token.node) &&
        picker.Take(zone == zone_of_.end() ? Raw(token.node) : zone->second)) {
      found.push_back(token);
    }
    return true;
  });
  return found;
}

std::vector<Token> TokenTable::SuccessorList(Token of, size_t nodes, Filter counts) const {
  const Id start = space_.Add(of.id, 1);
  const std::vector<Token> others =
      DistinctFrom(start, nodes, [&](NodeId node) { return node != of.node && counts(node); });
  std::vector<Token> list;
  Walk(start, [&](const Token& token) {
    if (!counts(token.node)) return true;
    list.push_back(token);
    return !others.empty() && token != others.back();
  });
  return list;
}

std::vector<Token> TokenTable::Fingers(Id token, Filter counts) const {
  std::vector<Token> fingers;
  for (int bit = 0; bit < space_.bits();) {
    const std::optional<Token> finger = Successor(space_.FingerStart(token, bit), counts);
    if (!finger) break;
    fingers.push_back(*finger);
    // Every start up to that token has the same finger, and so has the rest once it has wrapped.
    const int next_bit = static_cast<int>(std::bit_width(space_.Distance(token, finger->id)));
    if (next_bit <= bit) break;
    bit = next_bit;
  }
  return fingers;
}

void TokenTable::AddNeighbours(Token of, size_t successors, Filter counts,
                               absl::btree_set<NodeId>& nodes) const {
  const auto other = [&](NodeId node) { return node != of.node && counts(node); };
  if (const std::optional<Token> before = Predecessor(of.id, other)) nodes.insert(before->node);
  for (const Token& after : DistinctFrom(of.id, successors, other)) nodes.insert(after.node);
}

absl::btree_set<NodeId> TokenTable::RoutingPeers(const Descriptor& node, size_t successors,
                                                 Filter counts) const {
  absl::btree_set<NodeId> peers;
  for (const Id token : node.tokens()) {
    AddNeighbours({token, IdOf(node)}, successors, counts, peers);
    for (const Token& finger : Fingers(token, counts)) peers.insert(finger.node);
    peers.erase(IdOf(node));
    if (peers.size() + 1 == node_count_) break;
  }
  return peers;
}

}  // namespace chord
