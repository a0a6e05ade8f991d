#include "node/server/http/ring_picture.h"

#include <set>

namespace chord::http {

RingPicture::RingPicture(const RingMap& ring, const std::vector<v1::NodeReport>& reports) {
  for (const auto& [holder, member] : ring.members()) {
    if (member.state() == v1::Member::DEAD) continue;
    for (const Id token : member.node().tokens()) {
      NodeList nodes = {holder};
      for (const Token& voter : ring.WantedVoters(token)) {
        if (voter.node != holder && nodes.size() < ring.settings().replicas())
          nodes.push_back(voter.node);
      }
      arcs.push_back({token, std::move(nodes)});
    }
  }
  absl::c_sort(arcs, [](const TokenArc& a, const TokenArc& b) { return a.token < b.token; });

  std::multimap<Position, Position> led_arcs = {{Position(kLocalSpace), Position(kLocalSpace)}};
  for (const v1::NodeReport& report : reports) {
    for (const v1::NodeReport::LedArc& led : report.led()) {
      AddLedArc(ring, NodeId{report.ring().node_id()}, led);
      led_arcs.emplace(led.begin(), led.end());
    }
  }
  Position covered(kSystemSpace);
  for (const auto& [begin, end] : led_arcs) {
    ring.ForEachStretch({covered, begin}, [&](const Arc& gap, const NodeList&) {
      Mark(ring.partitioner().IdAt(gap.begin), State::kLeaderless);
    });
    covered = std::max(covered, end);
  }
}

void RingPicture::Mark(Id id, State state) {
  if (arcs.empty()) return;
  const auto next = absl::c_partition_point(arcs, [id](const TokenArc& a) { return a.token < id; });
  TokenArc& owner = next == arcs.end() ? arcs.front() : *next;
  owner.state = std::max(owner.state, state);
}

void RingPicture::AddLedArc(const RingMap& ring, NodeId leader, const v1::NodeReport::LedArc& led) {
  NodeList voters;
  for (const uint64_t voter : led.voters()) voters.push_back(NodeId{voter});
  const bool all_up = absl::c_all_of(voters, [&](NodeId voter) { return ring.IsUp(voter); });
  std::set<NodeId> receivers;
  ring.ForEachStretch({led.begin(), led.end()}, [&](const Arc& stretch, const NodeList& wanted) {
    const Id id = ring.partitioner().IdAt(stretch.begin);
    if (!all_up) Mark(id, State::kShortOfReplica);
    if (!led.synced() || wanted[0] != leader || !absl::c_is_permutation(wanted, voters))
      Mark(id, State::kMoving);
    for (const NodeId node : wanted) {
      if (ring.IsUp(node) && node != leader && (node == wanted[0] || !Contains(voters, node)))
        receivers.insert(node);
    }
  });
  for (const NodeId receiver : receivers) ++transfers[{leader, receiver}];
}

}  // namespace chord::http
