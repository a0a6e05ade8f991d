#pragma once

#include "absl/container/btree_map.h"
#include "absl/container/btree_set.h"
#include "node/ring/descriptor.h"
#include "node/ring/token_table.h"

namespace chord {

// The nodes that this one knows, itself included, and the table of their tokens. Nodes that have
// left stay for a while, without tokens, so that old gossip doesn't bring them back. For the same
// reason it remembers the versions at which nodes' tokens changed, even once it has pruned them.
class Directory {
 public:
  Directory(IdSpace space, const DescriptorPtr& self);

  const Descriptor& self() const { return *self_; }
  NodeId self_id() const { return IdOf(*self_); }
  const TokenTable& table() const { return table_; }
  const absl::btree_map<NodeId, DescriptorPtr>& nodes() const { return nodes_; }

  // Null if unknown.
  const Descriptor* Find(NodeId node) const;
  bool Lacks(NodeId node, uint64_t version) const;

  // Equal on nodes that know the same members at the same versions.
  uint64_t digest() const { return digest_; }
  // Grows with every change.
  uint64_t generation() const { return generation_; }

  // Returns whether it was news. Only UpdateSelf changes this node's own descriptor.
  bool Learn(const DescriptorPtr& node);
  void UpdateSelf(const DescriptorPtr& self);

  // Forgets all but the `needed` nodes and `spare` others.
  void Prune(const absl::btree_set<NodeId>& needed, size_t spare);

 private:
  void Replace(const DescriptorPtr& node);
  void NoteMove(const Descriptor& node);

  DescriptorPtr self_;
  absl::btree_map<NodeId, DescriptorPtr> nodes_;
  TokenTable table_;
  std::vector<NodeId> departed_;  // Oldest first.
  absl::btree_map<NodeId, uint64_t> moved_at_;
  std::vector<NodeId> moved_;  // Oldest first.
  uint64_t digest_ = 0;
  uint64_t generation_ = 0;
};

}  // namespace chord
