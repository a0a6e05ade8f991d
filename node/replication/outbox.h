#pragma once

#include <deque>
#include <map>
#include <utility>
#include <vector>

#include "chord/peer/replication.pb.h"
#include "node/ring/basics.h"
#include "node/storage/store.h"

namespace chord {

// Gathers one turn's messages into one for each peer. A node may address itself.
class Outbox {
 public:
  using Mail = std::vector<std::pair<NodeId, peer::Replication>>;

  // Leaves at the end of this turn.
  peer::Replication& To(NodeId node) { return now_[node]; }

  // Leaves, in order, once all changes up to the end of this turn are durable. `bytes` is the
  // size of any bulk that the caller adds, so that no message grows too large.
  peer::Replication& OnceDurable(NodeId node, size_t bytes = 0);

  Mail Take(const Store& store);

  bool empty() const { return now_.empty() && gathering_.empty() && gated_.empty(); }

 private:
  struct Gathering {
    std::vector<peer::Replication> messages;
    size_t last_bytes = 0;
  };
  struct Gated {
    Lsn lsn;
    NodeId to;
    peer::Replication message;
  };

  std::map<NodeId, peer::Replication> now_;
  std::map<NodeId, Gathering> gathering_;
  std::deque<Gated> gated_;
};

}  // namespace chord
