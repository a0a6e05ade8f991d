#pragma once

#include "absl/container/btree_set.h"
#include "node/core/identity.h"
#include "node/routing/router.h"

namespace chord {

// The nodes that this one shuts out for good. It learns of them from the layout or, since a
// recovery can't wait for the register, from an operator.
class Removals {
 public:
  Removals(Surroundings& surroundings, Identity& identity, Router& router);

  const absl::btree_set<NodeId>& nodes() const { return nodes_; }
  // Halts this node if it is among them.
  void Add(const google::protobuf::RepeatedField<uint64_t>& nodes);
  // A peer has said that this node is removed.
  void Obey();

 private:
  void Bury(NodeId node);

  Surroundings& surroundings_;
  Identity& identity_;
  Router& router_;
  absl::btree_set<NodeId> nodes_;
};

absl::Status RemovedError();

}  // namespace chord
