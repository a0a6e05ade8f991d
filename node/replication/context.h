#pragma once

#include <vector>

#include "node/replication/events.h"
#include "node/replication/fragment.h"
#include "node/replication/options.h"
#include "node/replication/outbox.h"
#include "node/replication/request.h"
#include "node/replication/ring_view.h"
#include "node/replication/watches.h"
#include "node/ring/interval_map.h"
#include "node/storage/store.h"

namespace chord {

// The state that the parts of a Replicator share, and the changes to it that several of them make.
struct Context {
  // Loads the fragments from the store. A restarted node leads nothing.
  Context(NodeId self_id, uint64_t boot, size_t replica_count, const ReplicationOptions& tuning,
          const Clock& node_clock, Random& node_random, Store& node_store, RingView& ring_view);

  Time now() const { return clock.now; }
  void NoteRequest();
  bool ServingClients() const;
  // Whether many clients' requests come, but not so many that they mostly wait for each other.
  bool Crowded() const;
  // For work in the background, which holds requests up for as long as a page takes. Under a heavy
  // load it may be large again, since requests then wait as long for each other.
  PageLimits BackgroundPage() const;
  void Count(Event event) { ++events[static_cast<size_t>(event)]; }
  bool IsUp(NodeId node) { return ring.HealthOf(node) == Health::kUp; }

  // Has the fragment reviewed at the end of this turn.
  void Touch(Fragment& fragment);
  // Has it reviewed at the next tick.
  void Watch(Fragment& fragment) { fragment.restless = any_restless = true; }
  // Has the claims that it needs sent at the end of this turn.
  void WantClaims(Fragment& fragment);

  void Put(Record record);
  void Save(const Fragment& fragment);

  // The fragment that is exactly `piece`, which must lie within one.
  Fragment& Carve(const Arc& piece);
  Fragment& Split(Fragment& fragment, PositionView at);
  // Joins two fragments whose terms and views are equal.
  void AbsorbNext(Fragment& lower, Fragment& upper);

  // The fragment at this position, if this node leads it in this term.
  Fragment* Led(PositionView position, Term term);

  // Ceases to lead or campaign, and adopts `term` if it is higher.
  Follower& Follow(Fragment& fragment, Term term, NodeId leader);
  // As the leader, stamps and stores a new view.
  void ChangeView(Fragment& fragment, View view);
  static Stamp NextStamp(Fragment& fragment);

  void Hold(Fragment& fragment, Request request);
  void Reply(const Request& request, Result result) {
    answers.push_back({request.ticket, std::move(result)});
  }
  void Bounce(const Request& request) { Reply(request, {.outcome = Outcome::kNotLeader}); }
  // For a request whose quorum won't come.
  void Abandon(const Pending& pending);

  const NodeId self;
  const size_t replicas;
  const ReplicationOptions options;
  const Clock& clock;
  Random& random;
  Store& store;
  RingView& ring;

  IntervalMap<Fragment> fragments;
  Watches watches;
  Outbox outbox;
  std::vector<Answer> answers;
  // The one that is being gathered. Each run starts above all earlier ones, since a replica's slow
  // disk may release an answer long after the run that asked is gone.
  Round round;
  uint64_t standing;  // See Checks.
  Lsn last_change = 0;
  // Clients' requests, in this period and the one before.
  Time period_ends_at;
  size_t requests = 0;
  size_t earlier_requests = 0;
  uint64_t handover_bytes = 0;
  EventCounts events{};
  bool any_restless = false;
  std::vector<Position> reviews_due;
  std::vector<Position> claims_due;
};

}  // namespace chord
