#include "node/ring/roster.h"

#include "fmt/core.h"
#include "node/ring/partitioner.h"

namespace chord {
namespace {

constexpr int kMostPinnedBuckets = 16384;

// In either direction, since that is most likely the same token after a shift.
Id NearestToken(const Descriptor& node, Id id, const IdSpace& space) {
  const auto distance = [&](Id token) {
    return std::min(space.Distance(id, token), space.Distance(token, id));
  };
  return *absl::c_min_element(node.tokens(), [&](Id a, Id b) { return distance(a) < distance(b); });
}

}  // namespace

Descriptor* Roster::Find(NodeId node) {
  const auto found =
      absl::c_find_if(nodes_, [node](const Descriptor& d) { return IdOf(d) == node; });
  return found == nodes_.end() ? nullptr : &*found;
}

std::vector<Descriptor*> Roster::Active() {
  std::vector<Descriptor*> active;
  for (Descriptor& node : nodes_) {
    if (TakesArcs(node, is_dead_(IdOf(node))) && !node.tokens().empty()) active.push_back(&node);
  }
  absl::c_sort(active, [](auto* a, auto* b) { return a->tokens(0) < b->tokens(0); });
  return active;
}

size_t Roster::TokensTaken() const {
  size_t taken = 0;
  for (const Descriptor& node : nodes_) taken += node.tokens_size();
  return taken;
}

void Roster::Balance(const std::function<void(const BalancedRing&)>& balance) {
  const Partitioner partitioner(ring_);
  BalancedRing ring{SpaceOf(ring_), ring_.replicas(), partitioner.buckets(), !partitioner.ordered(),
                    Active()};
  bool left_one_out = false;
  for (Descriptor& node : nodes_) {
    const bool active = absl::c_linear_search(ring.nodes, &node);
    if (!active) ring.reserved.insert(node.tokens().begin(), node.tokens().end());
    const bool left_out = !active && node.phase() == Descriptor::MEMBER;
    left_one_out = left_one_out || (left_out && !node.left_out());
    node.set_left_out(left_out);
  }
  std::vector<google::protobuf::RepeatedField<Id>> before;
  before.reserve(ring.nodes.size());
  for (const Descriptor* node : ring.nodes) before.push_back(node->tokens());
  balance(ring);
  if (left_one_out || !absl::c_equal(before, ring.nodes, [](const auto& old, auto* node) {
        return absl::c_equal(old, node->tokens());
      })) {
    layout_.set_version(layout_.version() + 1);
  }
  KeepShardsAtTheirNodes();
}

void Roster::KeepShardsAtTheirNodes() {
  auto& shards = *layout_.mutable_shards();
  const bool ordered = Partitioner(ring_).ordered();
  bool changed = false;
  for (v1::Shard& shard : shards) {
    if (shard.node_id() == 0) continue;
    const Descriptor* node = Find(NodeId{shard.node_id()});
    if (node == nullptr || node->phase() != Descriptor::MEMBER || node->tokens().empty()) {
      shard.clear_node_id();
      shard.clear_pinned();
      changed = true;
    } else if (const Id token = NearestToken(*node, shard.id(), SpaceOf(ring_));
               token != shard.id()) {
      shard.set_id(token);
      changed = true;
    }
  }
  shards.erase(std::remove_if(shards.begin(), shards.end(),
                              [&](auto& shard) { return !ordered && !shard.pinned(); }),
               shards.end());
  if (changed) layout_.set_version(layout_.version() + 1);
}

absl::Status Roster::Join(Descriptor& node, uint32_t count) {
  for (JoinSearch search;;) {
    if (absl::Status status = Join(node, count, search); !absl::IsUnavailable(status))
      return status;
  }
}

absl::Status Roster::Join(Descriptor& node, uint32_t count, JoinSearch& search) {
  if (const Descriptor* known = Find(IdOf(node))) {
    if (HasLeft(*known)) return absl::NotFoundError("this node has left the ring");
    *node.mutable_tokens() = known->tokens();
    return absl::OkStatus();
  }
  const TokenWish wish{.exact = {node.tokens().begin(), node.tokens().end()}, .count = count};
  if (absl::Status status = CheckWish(SpaceOf(ring_), wish, TokensTaken()); !status.ok())
    return status;
  node.set_explicit_tokens(!wish.exact.empty());
  if (node.explicit_tokens()) {
    auto& tokens = *node.mutable_tokens();
    absl::c_sort(tokens);
    tokens.erase(std::unique(tokens.begin(), tokens.end()), tokens.end());
  } else {
    bool placed = false;
    Balance([&](BalancedRing ring) {
      ring.nodes.push_back(&node);
      placed = PlaceNewNode(ring, node, count, search);
    });
    if (!placed) return absl::UnavailableError("it is looking for tokens that keep the ring even");
  }
  *nodes_.Add() = node;
  return absl::OkStatus();
}

absl::Status Roster::CheckEnoughRemain(const Descriptor* without, bool force) {
  const size_t remaining =
      absl::c_count_if(Active(), [without](auto* other) { return other != without; });
  if (remaining == 0) {
    return absl::FailedPreconditionError(
        "this is the last node, and its data would have nowhere to go; to end the ring, stop it");
  }
  if (remaining < ring_.replicas() && !force) {
    return absl::FailedPreconditionError(
        fmt::format("that would leave {} node(s) for {} replicas; add a node, or use --force",
                    remaining, ring_.replicas()));
  }
  return absl::OkStatus();
}

bool Roster::WasRemoved(NodeId node) const {
  return absl::c_linear_search(layout_.removed(), Raw(node));
}

bool Roster::Strike(NodeId node) {
  const Descriptor* entry = Find(node);
  const bool was_member = entry != nullptr && !HasLeft(*entry);
  FinishLeave(node);
  const bool is_new = !WasRemoved(node);
  if (was_member || is_new) layout_.set_version(layout_.version() + 1);
  if (is_new) layout_.add_removed(Raw(node));
  return was_member;
}

absl::Status Roster::Succeed(NodeId former, const Descriptor& node) {
  const Descriptor* entry = Find(former);
  if (former == NodeId::kNone || Find(IdOf(node)) != nullptr) return absl::OkStatus();
  if (entry != nullptr ? HasLeft(*entry) : WasRemoved(former))
    return absl::NotFoundError("the node that it replaces has left the ring");
  if (entry == nullptr) {
    return absl::FailedPreconditionError(
        "it is not the ring of this node's damaged data; to join it all the same, move the data "
        "directory away");
  }
  Descriptor heir = node;
  *heir.mutable_tokens() = entry->tokens();
  heir.set_explicit_tokens(entry->explicit_tokens());
  const bool inherits =
      entry->phase() == Descriptor::MEMBER && !heir.tokens().empty() && node.tokens().empty();
  Strike(former);
  if (inherits) *nodes_.Add() = std::move(heir);
  for (v1::Shard& shard : *layout_.mutable_shards()) {
    if (inherits && shard.node_id() == Raw(former)) shard.set_node_id(node.id());
  }
  KeepShardsAtTheirNodes();
  return absl::OkStatus();
}

absl::Status Roster::Remove(NodeId node, bool force) {
  const Descriptor* entry = Find(node);
  if (entry == nullptr && !WasRemoved(node)) {
    return absl::InvalidArgumentError(
        fmt::format("the ring has no node {}; `chord status` lists the ids", Hex(node)));
  }
  if (entry == nullptr || HasLeft(*entry)) return absl::OkStatus();
  absl::Status status = CheckEnoughRemain(entry, force);
  if (status.ok()) ShutOut({node});
  return status;
}

void Roster::ShutOut(const absl::btree_set<NodeId>& nodes) {
  bool any_member = false;
  absl::flat_hash_set<uint64_t> struck(layout_.removed().begin(), layout_.removed().end());
  for (const Descriptor& node : nodes_) {
    if (!HasLeft(node)) struck.erase(node.id());
  }
  for (const NodeId node : nodes) {
    if (!struck.contains(Raw(node))) any_member = Strike(node) || any_member;
  }
  if (any_member) Balance(LevelRing);
}

void Roster::Restore(const Descriptor& node) {
  if (Descriptor* listed = Find(IdOf(node)); listed != nullptr &&
                                             listed->phase() == Descriptor::LEAVING &&
                                             node.phase() == Descriptor::MEMBER) {
    SetPhase(*listed, Descriptor::MEMBER);
  }
  if (Find(IdOf(node)) != nullptr || HasLeft(node) || WasRemoved(IdOf(node))) return;
  absl::flat_hash_set<Id> taken;
  for (const Descriptor& other : nodes_) taken.insert(other.tokens().begin(), other.tokens().end());
  Descriptor& entry = *nodes_.Add() = node;
  entry.clear_tokens();
  // Its tokens may have been given away while it wasn't listed.
  const IdSpace space = SpaceOf(ring_);
  for (Id token : node.tokens()) {
    if (taken.size() > space.max()) break;
    while (!taken.insert(token).second) token = space.Add(token, 1);
    entry.add_tokens(token);
  }
  absl::c_sort(*entry.mutable_tokens());
}

absl::Status Roster::StartLeave(NodeId node, bool force) {
  Descriptor* leaver = Find(node);
  if (leaver == nullptr || leaver->phase() != Descriptor::MEMBER) return absl::OkStatus();
  if (absl::Status status = CheckEnoughRemain(leaver, force); !status.ok()) return status;
  SetPhase(*leaver, Descriptor::LEAVING);
  return absl::OkStatus();
}

// The new version makes the node read the register, even if it never heard how its write ended.
void Roster::SetPhase(Descriptor& node, Descriptor::Phase phase) {
  node.set_phase(phase);
  layout_.set_version(layout_.version() + 1);
  Balance(LevelRing);
}

// The latest leavers stay listed, so that an application which was delayed can't register one
// again.
void Roster::FinishLeave(NodeId node) {
  constexpr int kLeaversListed = 256;
  const auto leaver =
      absl::c_find_if(nodes_, [node](const Descriptor& d) { return IdOf(d) == node; });
  if (leaver == nodes_.end() || HasLeft(*leaver)) return;
  nodes_.erase(leaver);
  nodes_.Add()->set_id(Raw(node));
  nodes_.rbegin()->set_phase(Descriptor::LEFT);
  if (absl::c_count_if(nodes_, HasLeft) > kLeaversListed)
    nodes_.erase(absl::c_find_if(nodes_, HasLeft));
}

absl::Status Roster::Resize(NodeId node, uint32_t count) {
  Descriptor* resized = Find(node);
  if (!absl::c_linear_search(Active(), resized)) {
    return absl::FailedPreconditionError("this node is leaving, or has no tokens");
  }
  if (resized->explicit_tokens()) {
    return absl::FailedPreconditionError(
        "this node was given --tokens, so it has no weight to change");
  }
  if (count == static_cast<uint32_t>(resized->tokens_size())) return absl::OkStatus();
  absl::Status fits =
      CheckWish(SpaceOf(ring_), {.count = count}, TokensTaken() - resized->tokens_size());
  if (fits.ok()) Balance([&](const BalancedRing& ring) { ResizeNode(ring, *resized, count); });
  return fits;
}

void Roster::Enrol(NodeId node, const std::string& zone) {
  Descriptor* entry = Find(node);
  if (entry == nullptr || entry->phase() != Descriptor::MEMBER || entry->tokens().empty() ||
      (entry->zone() == zone && !entry->left_out())) {
    return;
  }
  entry->set_zone(zone);
  Balance(LevelRing);
}

absl::Status Roster::Move(uint32_t shard, NodeId node) {
  const Partitioner partitioner(ring_);
  if (!partitioner.ordered() && partitioner.buckets() == 0) {
    return absl::FailedPreconditionError(
        "only buckets, slots and ordered ranges can be moved, and this ring's partitioner is hash");
  }
  const Descriptor* target = Find(node);
  if (node != NodeId::kNone && !absl::c_linear_search(Active(), target)) {
    return absl::InvalidArgumentError(fmt::format(
        "the ring has no node {} that takes data; `chord status` lists the ids", Hex(node)));
  }
  auto& shards = *layout_.mutable_shards();
  const auto has_number = [shard](const v1::Shard& s) { return s.number() == shard; };
  if (absl::c_none_of(shards, has_number)) {
    if (partitioner.ordered() ? shard != 0 || !shards.empty() : shard >= partitioner.buckets()) {
      return absl::InvalidArgumentError(
          fmt::format("there is no shard {}; `chord shards` lists them", shard));
    }
    if (node == NodeId::kNone) return absl::OkStatus();
    if (shards.size() >= kMostPinnedBuckets) {
      return absl::FailedPreconditionError(
          fmt::format("{} buckets are pinned already, which is the limit", kMostPinnedBuckets));
    }
    shards.Add()->set_number(shard);
    // A token chosen by chance, so that the other replicas of pinned buckets are spread out.
    shards.rbegin()->set_id(
        target->tokens(static_cast<int>(Random::Mix(shard) % target->tokens_size())));
    std::sort(shards.pointer_begin(), shards.pointer_end(),
              [](auto* a, auto* b) { return a->number() < b->number(); });
  }
  v1::Shard& moved = *absl::c_find_if(shards, has_number);
  moved.set_pinned(node != NodeId::kNone);
  if (moved.pinned()) moved.set_node_id(Raw(node));
  layout_.set_version(layout_.version() + 1);
  KeepShardsAtTheirNodes();
  return absl::OkStatus();
}

}  // namespace chord
