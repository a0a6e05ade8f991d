#include "node/core/chord_view.h"

#include "node/ring/shares.h"

namespace chord {

RingView::Placement ChordView::PlacementAt(PositionView position) const {
  const RoutingState& ring = router_.state();
  const std::vector<Token> voters = ring.WantedVoters(partitioner_.IdAt(position));
  if (voters.empty()) return {.end = Position(kLocalSpace)};

  Placement placement{.end = partitioner_.EndOfOwner(position, voters.front().id)};
  for (const Token& voter : voters) {
    placement.goal.voters.push_back(voter.node);
    if (placement.goal.leader == NodeId::kNone &&
        MayLead(*ring.directory.Find(voter.node), ring.HealthOf(voter.node) == Health::kDown)) {
      placement.goal.leader = voter.node;
    }
  }
  return placement;
}

RingView::Peer ChordView::Describe(NodeId node) const {
  const Descriptor* known = router_.directory().Find(node);
  if (known == nullptr) return {};
  return {.known = true,
          .leaving = known->phase() != Descriptor::MEMBER,
          .forced = known->forced(),
          .stopping = known->stopping(),
          .zone = known->zone().empty() ? 0 : ZoneOf(*known)};
}

Health ChordView::HealthOf(NodeId node) {
  const Health health = router_.state().HealthOf(node);
  if (health == Health::kUnknown) Expect(node);
  return health;
}

void ChordView::Expect(NodeId node) {
  if (node != router_.state().self()) router_.liveness().Expect(node);
}

void ChordView::FindDistantOwner(PositionView position, std::function<void(NodeId)> found) {
  constexpr std::chrono::seconds kTimeout{5};
  const Id id = partitioner_.IdAt(position);
  if (router_.KnowsOwner(id)) return;
  router_.FindSuccessor(
      id, v1::BEST, router_.state().clock.now + kTimeout,
      [found = std::move(found)](const absl::StatusOr<v1::LookupResponse>& lookup) {
        if (lookup.ok()) found(NodeId{lookup->owner().node_id()});
      });
}

void ChordView::Introduce(NodeId node, NodeId source) {
  if (source != router_.state().self() && router_.directory().Find(node) == nullptr) {
    router_.Describe(node, source);
  }
}

}  // namespace chord
