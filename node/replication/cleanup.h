#pragma once

#include "node/replication/context.h"
#include "node/replication/feed.h"
#include "node/replication/slots.h"

namespace chord {

// Removes what is no longer needed: tombstones, the records of dropped arcs, and the boundaries
// between fragments that have become alike.
class Cleanup {
 public:
  Cleanup(Context& context, Feed& feed)
      : context_(context), feed_(feed), slots_(context.options.concurrent_syncs) {}

  // As the leader, erases tombstones that every member has. Returns whether none remain.
  bool Purge(Fragment& fragment);

  // As a follower outside the view, erases its records. Returns whether none remain.
  bool Sweep(Fragment& fragment);
  bool NeedsSweep(const Fragment& fragment) const;

  // For a follower at rest. `fragment` may be gone afterwards.
  void MergeFollowers(Fragment& fragment);

  // Bounds the number of fragments, however often arcs come and go.
  void ForgetOldViews();

  void WakeWaiting() {
    slots_.Pace(context_, context_.ServingClients() ? 1 : context_.options.concurrent_syncs);
    slots_.WakeWaiting(context_);
  }

 private:
  void HuntTombstones(Fragment& fragment);
  bool MergePair(Fragment& lower, Fragment& upper);

  Context& context_;
  Feed& feed_;
  Slots slots_;
};

}  // namespace chord
