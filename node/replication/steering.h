#pragma once

#include "node/replication/context.h"
#include "node/replication/elections.h"

namespace chord {

// Moves each arc that this node leads toward where the ring wants it, one safe step at a time:
// add learners, promote them, remove voters, hand over. Joins, leaves and repairs are all this.
class Steering {
 public:
  Steering(Context& context, Elections& elections) : context_(context), elections_(elections) {}

  // Takes the next step, if there is one. This may split the fragment, or end its leadership.
  // Returns whether there is nothing to do until the ring changes.
  bool Review(Fragment& fragment);

  // Joins a fragment at rest with a neighbour that lives on the same nodes, or works toward that.
  // Returns whether it did, in which case `fragment` may be gone.
  bool Merge(Fragment& fragment);

  // Another voter that could take over from this node now, or none.
  NodeId Heir(const Fragment& fragment);

 private:
  bool FindGoal(Fragment& fragment);
  bool ChangeLearners(Fragment& fragment);
  bool ChangeVoters(Fragment& fragment);
  NodeId SpareVoter(const Fragment& fragment);

  void StartHandOver(Fragment& fragment, NodeId to, Term term);
  void ContinueHandOver(Fragment& fragment);

  bool MergePair(Fragment& lower, Fragment& upper);

  Context& context_;
  Elections& elections_;
};

}  // namespace chord
