#include "node/ring/ring_map.h"

namespace chord {

RingMap::RingMap(const v1::RingSettings& settings, const v1::Layout& layout,
                 const std::vector<v1::Member>& members)
    : settings_(settings), partitioner_(settings, layout), table_(SpaceOf(settings)) {
  for (const v1::Member& member : members) {
    if (member.node().phase() == Descriptor::LEFT) continue;
    if (members_.emplace(IdOf(member.node()), member).second) table_.Add(member.node());
  }
}

bool RingMap::IsUp(NodeId node) const {
  const auto member = members_.find(node);
  return member != members_.end() && member->second.state() == v1::Member::UP;
}

std::vector<Token> RingMap::WantedVoters(Id id) const {
  return table_.Replicas(id, settings_.replicas(), [this](NodeId node) {
    const v1::Member& member = members_.at(node);
    return TakesArcs(member.node(), member.state() == v1::Member::DEAD);
  });
}

NodeId RingMap::WantedLeader(Id id) const {
  for (const Token& voter : WantedVoters(id)) {
    if (MayLead(members_.at(voter.node).node(), !IsUp(voter.node))) return voter.node;
  }
  return NodeId::kNone;
}

}  // namespace chord
