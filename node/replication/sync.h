#pragma once

#include <vector>

#include "node/replication/context.h"
#include "node/replication/feed.h"
#include "node/replication/operations.h"
#include "node/replication/pacing.h"
#include "node/replication/slots.h"

namespace chord {

// A leader's background work: it settles every key, and makes each member equal to its own copy.
//
// One comparison serves both. It first tries the digest of the whole fragment, and then goes page
// by page, so what it sends is about what differs. A few fragments are compared at a time.
class Sync {
 public:
  Sync(Context& context, Feed& feed, Operations& operations)
      : context_(context),
        feed_(feed),
        operations_(operations),
        pacing_(context),
        page_slots_(context.options.concurrent_syncs),
        digest_slots_(4 * context.options.concurrent_syncs) {}

  void Review(Fragment& fragment);
  void OnComparison(NodeId from, const peer::Comparison& comparison);
  void OnRingChanged() { pacing_.OnLimitsChanged(); }

  // Gives free slots to fragments that wait for one.
  void WakeWaiting();

 private:
  void Start(Fragment& fragment);
  void ReadOwnCopy(Fragment& fragment, SyncStep& step);
  Fragment* Stepping(PositionView position, uint64_t step_id);
  void Ask(Fragment& fragment, SyncStep& step);

  // Returns whether all the replies that are worth waiting for are in.
  bool Collect(Fragment& fragment, SyncStep& step);
  void FinishDigests(Fragment& fragment, const SyncStep& step);
  // Returns false while it waits for keys to settle.
  bool FinishPage(Fragment& fragment, SyncStep& step);
  std::vector<Position> SettleDisputed(Fragment& fragment, const SyncStep& step,
                                       const Position& end);
  void MarkSettled(Fragment& fragment, const Position& end);
  void MarkEqual(Progress& member, const Position& end);

  Context& context_;
  Feed& feed_;
  Operations& operations_;
  Pacing pacing_;
  Slots page_slots_;
  Slots digest_slots_;
  uint64_t last_step_ = context_.round;  // Unique across runs, as rounds are.
};

}  // namespace chord
