#pragma once

#include <functional>
#include <vector>

#include "absl/container/btree_set.h"
#include "absl/status/statusor.h"
#include "node/ring/balancer.h"
#include "node/ring/descriptor.h"
#include "node/ring/tokens.h"

namespace chord {

// The changes to a ring's members and layout, with all that follows from each. A ring applies them
// to its register, and `chord plan` to a copy. Each may be repeated, and changes nothing if
// refused.
class Roster {
 public:
  using Nodes = google::protobuf::RepeatedPtrField<Descriptor>;

  // Dead nodes keep their tokens, but get no share.
  Roster(
      const v1::RingSettings& ring, Nodes& nodes, v1::Layout& layout,
      std::function<bool(NodeId)> is_dead = [](NodeId) { return false; })
      : ring_(ring), nodes_(nodes), layout_(layout), is_dead_(std::move(is_dead)) {}

  const v1::RingSettings& ring() const { return ring_; }
  Nodes& nodes() { return nodes_; }
  v1::Layout& layout() { return layout_; }
  Descriptor* Find(NodeId node);
  // Those that take arcs, in an order that doesn't depend on how they were listed.
  std::vector<Descriptor*> Active();

  // Gives the node the tokens that it names, which must be free, or else `count` balanced ones.
  absl::Status Join(Descriptor& node, uint32_t count);
  // The same in short steps: it is Unavailable until the search is over.
  absl::Status Join(Descriptor& node, uint32_t count, JoinSearch& search);
  // Removes `former`, and gives the node its place. Join follows. NotFound if `former` is gone.
  absl::Status Succeed(NodeId former, const Descriptor& node);
  absl::Status Remove(NodeId node, bool force);
  // Removes nodes, whether or not they are listed, and however few remain.
  void ShutOut(const absl::btree_set<NodeId>& nodes);
  // Lists a member again, if a recovery has lost its entry, or if it is listed as leaving by a
  // write that it never heard the end of.
  void Restore(const Descriptor& node);
  absl::Status StartLeave(NodeId node, bool force);
  void FinishLeave(NodeId node);
  absl::Status Resize(NodeId node, uint32_t count);
  // A node says that it is there, and in this zone.
  void Enrol(NodeId node, const std::string& zone);
  // With no node, it unpins the shard.
  absl::Status Move(uint32_t shard, NodeId node);

 private:
  void SetPhase(Descriptor& node, Descriptor::Phase phase);
  size_t TokensTaken() const;
  absl::Status CheckEnoughRemain(const Descriptor* without, bool force);
  bool WasRemoved(NodeId node) const;
  // Returns whether the node was a member.
  bool Strike(NodeId node);
  // Runs the balancer, and raises the layout's version if it moved others' tokens.
  void Balance(const std::function<void(const BalancedRing&)>& balance);
  void KeepShardsAtTheirNodes();

  const v1::RingSettings& ring_;
  Nodes& nodes_;
  v1::Layout& layout_;
  std::function<bool(NodeId)> is_dead_;
};

}  // namespace chord
