#include "tools/plan/model.h"

namespace chord {

RingMap ModelRing::Map() const {
  std::vector<v1::Member> members;
  for (const Descriptor& node : nodes) *members.emplace_back().mutable_node() = node;
  return {settings, layout, members};
}

std::map<NodeId, Load> ModelRing::Shares() {
  const std::vector<Descriptor*> active = roster().Active();
  std::vector<Claimant> claims;
  claims.reserve(active.size());
  for (const Descriptor* node : active) claims.push_back(ClaimOf(*node));
  std::map<NodeId, Load> shares;
  auto node = active.begin();
  for (const Load& share : FairShares(claims, settings.replicas())) shares[IdOf(**node++)] = share;
  return shares;
}

void ModelRing::Arrange(std::vector<Range>& ranges) {
  ArrangeRanges(settings, roster().Active(), ranges);
  layout.clear_shards();
  for (const Range& range : ranges) *layout.add_shards() = range.shard;
}

void Comparison::Add(const NodeList& before, const NodeList& after, double weight) {
  total_ += weight;
  before_[before[0]].leads += weight;
  after_[after[0]].leads += weight;
  if (before[0] != after[0]) new_leader_ += weight;
  for (const NodeId node : before) before_[node].copies += weight;
  for (const NodeId node : after) {
    after_[node].copies += weight;
    copies_ += weight;
    if (!Contains(before, node)) new_copies_ += weight;
  }
}

void Comparison::AddRing(const RingMap& before, const RingMap& after,
                         const std::vector<Range>& ranges) {
  const auto voters = [](const RingMap& ring, const Position& position) {
    NodeList nodes;
    for (const Token& token : ring.WantedVoters(ring.partitioner().IdAt(position)))
      nodes.push_back(token.node);
    return nodes;
  };
  for (const Range& range : ranges) {
    const Position start = before.partitioner().PositionOf(range.shard.from());
    Add(voters(before, start), voters(after, start), static_cast<double>(range.keys));
  }
  if (!ranges.empty()) return;
  const auto head = [](const Position& position) {
    return position < kLocalSpace ? static_cast<double>(Partitioner::HeadAt(position)) : 0x1p64;
  };
  before.ForEachStretch(Arc::UserKeys(), [&](const Arc& stretch, const NodeList& old) {
    after.ForEachStretch(stretch, [&](const Arc& part, const NodeList& now) {
      Add(old, now, head(part.end) - head(part.begin));
    });
  });
}

Load Comparison::Scaled(const Loads& loads, NodeId node) const {
  const auto load = loads.find(node);
  return load == loads.end() ? Load()
                             : Load{load->second.copies / total_, load->second.leads / total_};
}

Load Comparison::Imbalance(const Loads& loads, const Loads& shares) const {
  Load worst;
  for (const auto& [node, share] : shares) {
    const Load load = Scaled(loads, node);
    worst = {std::max(worst.copies, load.copies / share.copies),
             std::max(worst.leads, load.leads / share.leads)};
  }
  return worst;
}

}  // namespace chord
