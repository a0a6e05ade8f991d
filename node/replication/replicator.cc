#include "node/replication/replicator.h"

namespace chord {
namespace {

constexpr std::chrono::seconds kAuditEvery{1};
constexpr std::chrono::milliseconds kCheckCaughtUpEvery{200};

}  // namespace

Replicator::Replicator(NodeId self, uint64_t boot, size_t replicas,
                       const ReplicationOptions& options, const Clock& clock, Random& random,
                       Store& store, RingView& ring)
    : context_(self, boot, replicas, options, clock, random, store, ring),
      replica_(context_),
      elections_(context_),
      feed_(context_),
      operations_(context_, feed_),
      checks_(context_),
      sync_(context_, feed_, operations_),
      steering_(context_, elections_),
      cleanup_(context_, feed_),
      reaper_(context_, operations_) {}

void Replicator::FoundRing() {
  Fragment& whole = context_.fragments[0];
  whole.term = 1;
  whole.view.voters.push_back(context_.self);
  whole.view.stamp = Stamp(1, 1);
  context_.Save(whole);
}

void Replicator::Revive(const Arc& arc, const View& view, Stamp lost) {
  for (const Arc& piece : context_.fragments.Pieces(arc)) {
    const Fragment& known = context_.fragments.At(piece.begin);
    // A leader that has lost its majority may still change learners, and so the stamp.
    if (known.view.stamp.term() > lost.term() || known.term >= view.stamp.term()) continue;
    Fragment& fragment = context_.Carve(piece);
    context_.Follow(fragment, view.stamp.term(), NodeId::kNone);
    context_.Count(Event::kArcRevived);
    fragment.view = view;
    context_.Save(fragment);
  }
}

void Replicator::Receive(NodeId from, const peer::Replication& message) {
  // The Append goes first: what follows may rely on the state that it brings.
  if (message.has_append()) replica_.OnAppend(from, message.append());
  if (message.has_check()) replica_.OnCheck(from, message.check());
  if (message.has_checked()) checks_.OnChecked(from, message.checked());
  for (const auto& ack : message.acks()) {
    checks_.OnStanding(from, ack.standing());
    feed_.OnAck(from, ack);
  }
  for (const auto& fetch : message.fetches()) replica_.OnFetch(from, fetch);
  for (const auto& fetched : message.fetched()) operations_.OnFetched(from, fetched);
  for (const auto& compare : message.compares()) replica_.OnCompare(from, compare);
  for (const auto& comparison : message.comparisons()) sync_.OnComparison(from, comparison);
  for (const auto& drop : message.drops()) replica_.OnDrop(from, drop);
  for (const auto& hand_over : message.hand_overs()) elections_.OnHandOver(hand_over);
  for (const auto& request : message.vote_requests()) elections_.OnVoteRequest(from, request);
  for (const auto& vote : message.votes()) elections_.OnVote(from, vote);
  for (const auto& inquiry : message.inquiries()) elections_.OnInquiry(from, inquiry);
  for (const auto& referral : message.referrals()) elections_.OnReferral(from, referral);
  for (const auto& arc : message.caught_up()) elections_.OnCaughtUp(from, Decode(arc));
}

void Replicator::OnPeerLost(NodeId node) {
  feed_.OnPeerLost(node);
  checks_.OnPeerLost(node);
  for (size_t i = 0; i < context_.fragments.size(); ++i) {
    Fragment& fragment = context_.fragments[i];
    if (Follower* follower = fragment.follower(); follower != nullptr && follower->leader == node) {
      follower->leader = NodeId::kNone;
    } else if (Leader* leader = fragment.leader()) {
      if (Progress* member = leader->Find(node)) member->announced = Stamp();
    }
  }
  ring_changed_ = true;
}

void Replicator::OnPeerUp(NodeId node) {
  elections_.OnPeerUp(node);
  ring_changed_ = true;
}

void Replicator::Tick() {
  feed_.Tick();
  reaper_.Tick();
  for (Request& request : context_.watches.Tick(context_.now())) Submit(std::move(request));
  if (context_.now() >= next_audit_) {
    next_audit_ = context_.now() + kAuditEvery;
    elections_.Audit();
    cleanup_.ForgetOldViews();
  }
  if (!caught_up_ && context_.now() >= next_catch_up_check_) {
    next_catch_up_check_ = context_.now() + kCheckCaughtUpEvery;
    caught_up_ = elections_.CheckCaughtUp();
  }
  if (!std::exchange(context_.any_restless, false)) return;
  // Background work is driven by its own messages. Its ticks only catch what was lost.
  const bool background = context_.now() >= next_background_tick_;
  if (background) next_background_tick_ = context_.now() + context_.options.election_timeout / 2;
  for (size_t i = 0; i < context_.fragments.size(); ++i) {
    Fragment& fragment = context_.fragments[i];
    if (!fragment.restless) continue;
    context_.any_restless = true;
    if (!background && !IsUrgent(fragment)) continue;
    if (fragment.leader() != nullptr) operations_.EndLateRequests(fragment);
    context_.Touch(fragment);
  }
}

bool Replicator::IsUrgent(const Fragment& fragment) const {
  if (!fragment.held.empty()) return true;
  if (const Follower* follower = fragment.follower()) {
    return follower->campaign_at && context_.now() >= *follower->campaign_at;
  }
  return fragment.leader() == nullptr || Operations::HasRequests(fragment);
}

Outbox::Mail Replicator::Flush() {
  if (std::exchange(ring_changed_, false)) {
    feed_.OnRingChanged();
    checks_.OnRingChanged();
    sync_.OnRingChanged();
    for (size_t i = 0; i < context_.fragments.size(); ++i) {
      Fragment& fragment = context_.fragments[i];
      if (Leader* leader = fragment.leader()) leader->goal.reset();
      if (Candidate* candidate = fragment.candidate()) candidate->retry_at = context_.now();
      if (Holds(fragment)) context_.Touch(fragment);
    }
  }
  ReviewDue();
  checks_.Flush();
  feed_.Flush();
  Outbox::Mail mail = context_.outbox.Take(context_.store);
  std::erase_if(mail, [this](const auto& item) {
    if (item.first == context_.self) Receive(context_.self, item.second);
    return item.first == context_.self;
  });
  return mail;
}

bool Replicator::has_work() const {
  return ring_changed_ || !context_.reviews_due.empty() || !context_.claims_due.empty() ||
         !context_.answers.empty() || checks_.has_work();
}

void Replicator::ReviewDue() {
  do {
    for (const Position& position : std::exchange(context_.reviews_due, {})) {
      Fragment& fragment = context_.fragments.At(position);
      if (std::exchange(fragment.review_due, false)) Review(fragment);
    }
    feed_.WakeWaiting();
    sync_.WakeWaiting();
    cleanup_.WakeWaiting();
    reaper_.WakeWaiting();
  } while (!context_.reviews_due.empty());
}

void Replicator::Review(Fragment& fragment) {
  fragment.restless = false;
  if (fragment.leader() != nullptr) return ReviewLeader(fragment);
  const bool has_leader = elections_.Review(fragment);
  if (fragment.leader() != nullptr) return;  // It has just won, and is due again.
  operations_.Review(fragment);
  if (!cleanup_.Sweep(fragment) || !has_leader || !fragment.held.empty()) {
    return context_.Watch(fragment);
  }
  cleanup_.MergeFollowers(fragment);
}

void Replicator::ReviewLeader(Fragment& fragment) {
  Leader& leader = *fragment.leader();
  leader.established = leader.established || fragment.ViewOnQuorum();
  leader.quorum_up = fragment.view.HasQuorum([this](NodeId node) { return context_.IsUp(node); });
  feed_.CatchUp(fragment);
  operations_.Review(fragment);
  if (!leader.established) return context_.Watch(fragment);

  const bool in_place = steering_.Review(fragment);
  if (fragment.leader() == nullptr) return;  // It has handed over, and is due again.
  sync_.Review(fragment);
  const bool reaped = reaper_.Review(fragment);
  const bool purged = cleanup_.Purge(fragment);
  leader.calm = in_place && !fragment.review_due && fragment.held.empty() && !leader.step &&
                leader.removed.empty() && fragment.AllSettled() && UpMembersHoldAll(fragment);
  if (!leader.calm || !reaped || !purged || Operations::HasRequests(fragment))
    context_.Watch(fragment);
  if (leader.calm) steering_.Merge(fragment);
}

bool Replicator::UpMembersHoldAll(const Fragment& fragment) {
  const Leader& leader = *fragment.leader();
  return absl::c_all_of(leader.members, [&](const Progress& member) {
    return (member.view == fragment.view.stamp && fragment.Holds(member, leader.barrier)) ||
           !context_.IsUp(member.node);
  });
}

bool Replicator::Holds(const Fragment& fragment) const {
  return fragment.view.Names(context_.self) || cleanup_.NeedsSweep(fragment);
}

bool Replicator::CanHandOver() {
  for (size_t i = 0; i < context_.fragments.size(); ++i) {
    const Fragment& fragment = context_.fragments[i];
    const Follower* follower = fragment.follower();
    // An heir's election needs this node's promise, unless all other voters are up.
    const bool awaits_leader = follower != nullptr && follower->leader == NodeId::kNone &&
                               fragment.view.HasVoter(context_.self);
    if ((follower == nullptr || awaits_leader) && steering_.Heir(fragment) != NodeId::kNone) {
      return true;
    }
  }
  return false;
}

void Replicator::AddPeers(absl::btree_set<NodeId>& peers) const {
  for (size_t i = 0; i < context_.fragments.size(); ++i) {
    const Fragment& fragment = context_.fragments[i];
    if (!fragment.view.Names(context_.self)) continue;
    peers.insert(fragment.view.voters.begin(), fragment.view.voters.end());
    peers.insert(fragment.view.learners.begin(), fragment.view.learners.end());
  }
}

}  // namespace chord
