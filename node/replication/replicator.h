#pragma once

#include <vector>

#include "absl/container/btree_set.h"
#include "node/replication/checks.h"
#include "node/replication/cleanup.h"
#include "node/replication/context.h"
#include "node/replication/elections.h"
#include "node/replication/feed.h"
#include "node/replication/operations.h"
#include "node/replication/reaper.h"
#include "node/replication/replica.h"
#include "node/replication/steering.h"
#include "node/replication/sync.h"

namespace chord {

// One node's part of the replication protocol (docs/replication.md).
//
// Requests, messages and ticks go in. Flush ends a turn, and gives the messages to send; answers
// gather until they are taken. The caller commits the store after each Flush, and must deliver a
// sender's messages in order, though it may lose some.
class Replicator {
 public:
  // `boot` must grow with each start of the node.
  Replicator(NodeId self, uint64_t boot, size_t replicas, const ReplicationOptions& options,
             const Clock& clock, Random& random, Store& store, RingView& ring);

  // Makes this node the only voter of every point of a new ring.
  void FoundRing();
  // Outside the rules, and so at the risk of lost writes: replaces the view stamped `lost`, most of
  // whose voters are shut out, or an older one.
  void Revive(const Arc& arc, const View& view, Stamp lost);

  void Submit(Request request) {
    if (request.kind <= RequestKind::kUpdate) NoteRequest(request.position());
    operations_.Submit(std::move(request));
  }
  // The quick way to read; see Checks.
  bool Foresee(PositionView position) {
    NoteRequest(position);
    return checks_.Foresee(position);
  }
  Round round() const { return context_.round; }
  Round AnsweredThrough() { return checks_.AnsweredThrough(); }
  Record Read(PositionView position, Round round) { return checks_.Read(position, round); }

  void Receive(NodeId from, const peer::Replication& message);

  // The peer is down, or has restarted.
  void OnPeerLost(NodeId node);
  void OnPeerUp(NodeId node);
  // Something that RingView reports has changed.
  void OnRingChanged() { ring_changed_ = true; }
  void Tick();

  Outbox::Mail Flush();
  void TakeAnswers(std::vector<Answer>& answers) { answers.swap(context_.answers); }

  // Whether another Flush has work to do at once, and whether ticks have none.
  bool has_work() const;
  bool idle() const { return !context_.any_restless && context_.outbox.empty() && feed_.idle(); }

  const IntervalMap<Fragment>& fragments() const { return context_.fragments; }
  const EventCounts& events() const { return context_.events; }
  uint64_t handover_bytes() const { return context_.handover_bytes; }
  // Whether, at some time since it started, it had every key that it should.
  bool caught_up() const { return caught_up_; }
  // The latest change that a peer may have been told of.
  Lsn last_change() const { return context_.last_change; }

  // Whether this node is in the fragment's view, or still has records there.
  bool Holds(const Fragment& fragment) const;
  // Whether it leads, or is about to lead, an arc that another node could take over.
  bool CanHandOver();
  void AddPeers(absl::btree_set<NodeId>& peers) const;

 private:
  void NoteRequest(PositionView position) {
    if (position.starts_with(kUserSpace)) context_.NoteRequest();
  }
  bool IsUrgent(const Fragment& fragment) const;
  void ReviewDue();
  void Review(Fragment& fragment);
  void ReviewLeader(Fragment& fragment);
  bool UpMembersHoldAll(const Fragment& fragment);

  Context context_;
  Replica replica_;
  Elections elections_;
  Feed feed_;
  Operations operations_;
  Checks checks_;
  Sync sync_;
  Steering steering_;
  Cleanup cleanup_;
  Reaper reaper_;
  bool ring_changed_ = true;
  bool caught_up_ = false;
  Time next_catch_up_check_;
  Time next_audit_;
  Time next_background_tick_;
};

}  // namespace chord
