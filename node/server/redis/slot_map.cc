#include "node/server/redis/slot_map.h"

namespace chord::redis {

const std::vector<SlotMap::Range>& SlotMap::Ranges(const Member& member) {
  if (std::exchange(epoch_, member.ring_epoch()) == member.ring_epoch() && !ranges_.empty()) {
    return ranges_;
  }
  const RoutingState& ring = member.router().state();
  const Partitioner& partitioner = member.partitioner();
  const auto can_serve = [&](NodeId id) {
    const Descriptor& node = *ring.directory.Find(id);
    return ring.takes_arcs()(id) && MayLead(node, ring.HealthOf(id) == Health::kDown) &&
           !node.redis_address().empty();
  };
  ranges_.clear();
  for (Position begin = Partitioner::StartOfHead(0); begin < kLocalSpace;) {
    const std::optional<Token> token = ring.table().Successor(partitioner.IdAt(begin), can_serve);
    const DescriptorPtr& master = ring.directory.nodes().at(token ? token->node : ring.self());
    if (ranges_.empty() || ranges_.back().master != master) {
      ranges_.push_back({.first = partitioner.BucketAt(begin), .arc = {begin}, .master = master});
    }
    begin = token ? partitioner.EndOfOwner(begin, token->id) : Position(kLocalSpace);
    ranges_.back().arc.end = begin;
    ranges_.back().last = partitioner.BucketAt(begin) - 1;
  }
  return ranges_;
}

const Descriptor* SlotMap::OtherMaster(const Member& member, uint32_t slot) {
  const RoutingState& ring = member.router().state();
  // Nodes that each know only part of the ring could send a client round in circles.
  if (!ring.caches_whole_ring()) return nullptr;
  const Range& range =
      *absl::c_partition_point(Ranges(member), [slot](const Range& r) { return r.last < slot; });
  return IdOf(*range.master) == ring.self() ? nullptr : range.master.get();
}

std::vector<Arc> SlotMap::OwnArcs(const Member& member) {
  std::vector<Arc> arcs;
  for (const Range& range : Ranges(member)) {
    if (IdOf(*range.master) == member.router().state().self()) arcs.push_back(range.arc);
  }
  return arcs;
}

}  // namespace chord::redis
