#pragma once

#include "chord/peer/replication.pb.h"
#include "node/ring/basics.h"
#include "node/ring/position.h"
#include "node/storage/record.h"

namespace chord {

// Who holds a point's records. Only voters count toward a quorum.
struct View {
  NodeList voters;
  NodeList learners;
  Stamp stamp;

  bool HasVoter(NodeId node) const { return Contains(voters, node); }
  bool Names(NodeId node) const { return HasVoter(node) || Contains(learners, node); }

  // Whether `holds` is true of a majority of the voters.
  template <typename Predicate>
  bool HasQuorum(Predicate holds) const {
    return 2 * static_cast<size_t>(absl::c_count_if(voters, holds)) > voters.size();
  }

  bool operator==(const View&) const = default;
};

View Decode(const peer::View& view);
Arc Decode(const peer::Arc& arc);
void Encode(const View& view, peer::View* to);
void Encode(const Arc& arc, peer::Arc* to);

}  // namespace chord
