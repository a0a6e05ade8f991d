#include "node/replication/steering.h"

#include <algorithm>
#include <tuple>

#include "node/replication/operations.h"
#include "node/replication/release.h"

namespace chord {
namespace {

NodeList Without(NodeList nodes, NodeId node) {
  nodes.erase(std::remove(nodes.begin(), nodes.end(), node), nodes.end());
  return nodes;
}

// Both are synced, so only their requests and tombstones have to be kept.
void MergeLeaders(Leader& lower, Leader& upper, const Arc& upper_arc, Round round) {
  for (Progress& member : lower.members) {
    const Progress& other = upper.Of(member.node);
    member.view = std::min(member.view, other.view);
    member.confirmed = std::min(member.confirmed, other.confirmed);
    if (member.standing != other.standing) member.standing = 0;
    member.joined = std::max(member.joined, other.joined);
    member.repaired = std::max(member.repaired, other.repaired);
    member.equal_to = upper_arc.end;
  }
  lower.poll_round = round;
  lower.checked_round = lower.confirmed_round = 0;
  lower.barrier = std::max(lower.barrier, upper.barrier);
  lower.settled_to = upper_arc.end;
  lower.in_flight.merge(upper.in_flight);
  absl::c_move(upper.reads, std::back_inserter(lower.reads));
  absl::c_move(upper.scans, std::back_inserter(lower.scans));
  lower.tombstones.merge(upper.tombstones);
  if (lower.hunted_to >= upper_arc.begin) lower.hunted_to = upper.hunted_to;
  lower.hunting.reset();
  lower.purged_at = std::max(lower.purged_at, upper.purged_at);
  lower.first_expiry = std::min(lower.first_expiry, upper.first_expiry);
  if (std::exchange(lower.reaping, {}) || upper.reaping) lower.first_expiry = 0;
}

}  // namespace

bool Steering::Review(Fragment& fragment) {
  Leader& leader = *fragment.leader();
  if (!leader.removed.empty() && fragment.ViewOnQuorum()) {
    for (const NodeId node : std::exchange(leader.removed, {})) {
      if (!fragment.view.Names(node)) elections_.SendDrop(fragment, fragment.arc, node);
    }
  }
  if (leader.hand_over) {
    ContinueHandOver(fragment);
    return false;
  }
  if (leader.seq >= context_.options.stamps_per_term && fragment.AllSettled()) {
    StartHandOver(fragment, context_.self, 0);
    return false;
  }
  if (context_.ring.Describe(context_.self).stopping) {
    if (const NodeId heir = Heir(fragment); heir != NodeId::kNone) StartHandOver(fragment, heir, 0);
    return false;
  }
  if (!FindGoal(fragment) || ChangeLearners(fragment) || ChangeVoters(fragment)) return false;
  if (!fragment.view.learners.empty()) return false;

  const NodeId wanted = leader.goal->leader;
  if (wanted == context_.self || !fragment.view.HasVoter(wanted) || !context_.IsUp(wanted)) {
    return true;
  }
  const Progress& heir = leader.Of(wanted);
  if (heir.view == fragment.view.stamp && fragment.Holds(heir, leader.barrier)) {
    StartHandOver(fragment, wanted, 0);
  }
  return false;
}

// Splits the fragment where the goal changes. Returns false while it is too early to tell.
bool Steering::FindGoal(Fragment& fragment) {
  Leader& leader = *fragment.leader();
  if (leader.goal) return true;
  // A voter that this node hasn't heard of yet would look unwanted.
  bool all_known = true;
  for (const NodeId voter : fragment.view.voters) {
    if (context_.ring.Describe(voter).known || context_.ring.HealthOf(voter) == Health::kDown) {
      continue;
    }
    all_known = false;
    const NodeList& sources = fragment.view.voters;
    context_.ring.Introduce(voter, sources[context_.random.Below(sources.size())]);
  }
  if (!all_known) return false;

  RingView::Placement placement = context_.ring.PlacementAt(fragment.arc.begin);
  while (placement.end < fragment.arc.end) {
    RingView::Placement next = context_.ring.PlacementAt(placement.end);
    if (!next.goal.SamePlace(placement.goal)) {
      context_.Split(fragment, placement.end);
      break;
    }
    placement.end = std::move(next.end);
  }
  leader.goal = std::move(placement.goal);
  return true;
}

bool Steering::ChangeLearners(Fragment& fragment) {
  View view = fragment.view;
  view.learners.clear();
  for (const NodeId node : fragment.leader()->goal->voters) {
    if (!view.HasVoter(node) && context_.IsUp(node)) view.learners.push_back(node);
  }
  if (absl::c_is_permutation(view.learners, fragment.view.learners)) return false;
  context_.ChangeView(fragment, std::move(view));
  return true;
}

bool Steering::ChangeVoters(Fragment& fragment) {
  Leader& leader = *fragment.leader();
  const auto holds = [&](NodeId node) { return fragment.Holds(leader.Of(node), leader.barrier); };
  if (!fragment.ViewOnQuorum() || !fragment.AllSettled() || !fragment.view.HasQuorum(holds)) {
    return false;
  }
  View view = fragment.view;
  if (const auto* ready = absl::c_find_if(view.learners, holds); ready != view.learners.end()) {
    view.voters.push_back(*ready);
    view.learners = Without(view.learners, *ready);
  } else {
    const NodeId spare = SpareVoter(fragment);
    if (spare == NodeId::kNone || spare == context_.self) return false;
    view.voters = Without(view.voters, spare);
    if (!view.HasQuorum([&](NodeId node) { return context_.IsUp(node); })) return false;
  }
  context_.Count(view.voters.size() > fragment.view.voters.size() ? Event::kVoterAdded
                                                                  : Event::kVoterRemoved);
  context_.ChangeView(fragment, std::move(view));
  // With another quorum, some writes may be on one already.
  for (auto key = leader.in_flight.begin(); key != leader.in_flight.end();) {
    ReleaseKey(context_, fragment, key++);
  }
  return true;
}

// A failure only ever replaces a voter. Only a forced leave shrinks a view.
NodeId Steering::SpareVoter(const Fragment& fragment) {
  const NodeList& wanted = fragment.leader()->goal->voters;
  const bool surplus = fragment.view.voters.size() > context_.replicas;
  const bool all_placed = !wanted.empty() && absl::c_all_of(wanted, [&](NodeId node) {
    return fragment.view.HasVoter(node);
  });
  NodeId spare = NodeId::kNone;
  std::tuple<bool, ptrdiff_t, bool, bool> worst;
  for (const NodeId voter : fragment.view.voters) {
    const RingView::Peer peer = context_.ring.Describe(voter);
    if (Contains(wanted, voter) || !(surplus || (peer.forced && all_placed))) continue;
    // Or a move of several voters could pass through a view whose majority is in one zone.
    const ptrdiff_t zone_mates = absl::c_count_if(fragment.view.voters, [&](NodeId other) {
      return other != voter && peer.zone != 0 && context_.ring.Describe(other).zone == peer.zone;
    });
    const std::tuple rank(!context_.IsUp(voter), zone_mates, peer.leaving, voter != context_.self);
    if (spare == NodeId::kNone || rank > worst) std::tie(spare, worst) = std::tie(voter, rank);
  }
  return spare;
}

NodeId Steering::Heir(const Fragment& fragment) {
  const auto able = [&](NodeId node) { return context_.IsUp(node) && node != context_.self; };
  if (!fragment.view.HasQuorum([&](NodeId node) { return context_.IsUp(node); })) {
    return NodeId::kNone;
  }
  NodeList order = context_.ring.PlacementAt(fragment.arc.begin).goal.voters;
  order.insert(order.end(), fragment.view.voters.begin(), fragment.view.voters.end());
  const auto* heir = absl::c_find_if(order, [&](NodeId node) {
    return fragment.view.HasVoter(node) && able(node) && !context_.ring.Describe(node).stopping;
  });
  return heir == order.end() ? NodeId::kNone : *heir;
}

void Steering::StartHandOver(Fragment& fragment, NodeId to, Term term) {
  Leader& leader = *fragment.leader();
  if (context_.now() < leader.hand_over_after) return;
  leader.hand_over = {to, term, context_.now() + context_.options.election_timeout};
  context_.Touch(fragment);
}

// New requests are held meanwhile, and are sent on once the next leader has made itself known.
void Steering::ContinueHandOver(Fragment& fragment) {
  Leader& leader = *fragment.leader();
  const HandOver hand_over = *leader.hand_over;
  if (context_.now() >= hand_over.deadline || !context_.IsUp(hand_over.to)) {
    leader.hand_over.reset();
    leader.hand_over_after = context_.now() + context_.options.election_timeout;
    // It may have been for a learner with a higher term, which only says so when it is asked.
    for (Progress& member : leader.members) {
      if (member.view != fragment.view.stamp) member.announced = Stamp();
    }
    context_.Touch(fragment);
    return;
  }
  if (Operations::HasRequests(fragment) || !fragment.ViewOnQuorum()) return;
  if (hand_over.to == context_.self) {
    context_.Count(Event::kTermRenewed);
    return elections_.Campaign(fragment, hand_over.term);
  }

  context_.Count(Event::kHandOver);
  peer::HandOver& message = *context_.outbox.To(hand_over.to).add_hand_overs();
  Encode(fragment.arc, message.mutable_arc());
  message.set_term(fragment.term);
  Follower& follower = context_.Follow(fragment, fragment.term, NodeId::kNone);
  follower.rumour = hand_over.to;
  follower.campaign_at = context_.now() + 2 * context_.options.election_timeout;
}

bool Steering::Merge(Fragment& fragment) {
  Fragment* lower = context_.fragments.Previous(fragment);
  if (lower != nullptr && MergePair(*lower, fragment)) return true;
  Fragment* upper = context_.fragments.Next(fragment);
  return upper != nullptr && MergePair(fragment, *upper);
}

bool Steering::MergePair(Fragment& lower, Fragment& upper) {
  const auto at_home = [this](const Fragment& fragment) {
    const Leader* leader = fragment.leader();
    return leader != nullptr && leader->goal && leader->goal->leader == context_.self &&
           absl::c_is_permutation(leader->goal->voters, fragment.view.voters) && !leader->step &&
           fragment.Synced();
  };
  if (!at_home(lower) || !at_home(upper) ||
      !lower.leader()->goal->SamePlace(*upper.leader()->goal)) {
    return false;
  }
  if (lower.term != upper.term) {
    Fragment& older = lower.term < upper.term ? lower : upper;
    StartHandOver(older, context_.self, std::max(lower.term, upper.term));
    context_.Watch(older);
    return older.leader()->hand_over.has_value();
  }
  lower.leader()->seq = std::max(lower.leader()->seq, upper.leader()->seq);
  if (lower.view != upper.view) {
    context_.ChangeView(lower, lower.view);
    upper.view = lower.view;
  }
  MergeLeaders(*lower.leader(), *upper.leader(), upper.arc, context_.round);
  context_.AbsorbNext(lower, upper);
  return true;
}

}  // namespace chord
