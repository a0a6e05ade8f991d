#include "node/core/removals.h"

namespace chord {
namespace {

constexpr std::string_view kRemovedName = "removed";

}  // namespace

absl::Status RemovedError() {
  return absl::NotFoundError(
      "this node was removed from its ring, and serves nothing; to join again, move the data "
      "directory away");
}

Removals::Removals(Surroundings& surroundings, Identity& identity, Router& router)
    : surroundings_(surroundings), identity_(identity), router_(router) {
  v1::Layout stored;
  LoadLocal(surroundings.store, kRemovedName, stored);
  for (const uint64_t node : stored.removed()) Bury(NodeId{node});
}

void Removals::Add(const google::protobuf::RepeatedField<uint64_t>& nodes) {
  const size_t before = nodes_.size();
  for (const uint64_t node : nodes) {
    if (NodeId{node} == identity_.id()) return Obey();
    if (nodes_.contains(NodeId{node})) continue;
    if (const Descriptor* known = router_.directory().Find(NodeId{node});
        known != nullptr && !HasLeft(*known))
      surroundings_.Info(NameOf(*known) + " was removed from the ring");
    Bury(NodeId{node});
    router_.liveness().MarkDown(NodeId{node});
  }
  if (nodes_.size() == before) return;
  v1::Layout stored;
  for (const NodeId node : nodes_) stored.add_removed(Raw(node));
  SaveLocal(surroundings_.store, kRemovedName, stored);
}

void Removals::Obey() {
  identity_.MarkRemoved();
  surroundings_.environment.Halt(RemovedError());
}

// To routing and replication it has left, by a last word that nothing it ever said can outrank.
void Removals::Bury(NodeId node) {
  nodes_.insert(node);
  auto last_word = std::make_shared<Descriptor>();
  last_word->set_id(Raw(node));
  last_word->set_version(UINT64_MAX);
  last_word->set_phase(Descriptor::LEFT);
  last_word->set_forced(true);
  router_.Learn(last_word);
}

}  // namespace chord
