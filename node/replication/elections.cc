#include "node/replication/elections.h"

#include <algorithm>

namespace chord {
namespace {

constexpr int kMostDoublings = 3;

}  // namespace

bool Elections::Review(Fragment& fragment) {
  if (Follower* follower = fragment.follower()) return ReviewFollower(fragment, *follower);
  ReviewCandidate(fragment, *fragment.candidate());
  return false;
}

bool Elections::ReviewFollower(Fragment& fragment, Follower& follower) {
  if (!fragment.view.Names(context_.self)) return true;
  if (follower.leader != NodeId::kNone) {
    if (context_.ring.HealthOf(follower.leader) != Health::kDown) {
      for (const NodeId voter : fragment.view.voters)
        context_.ring.Introduce(voter, follower.leader);
      return true;
    }
    follower.leader = NodeId::kNone;
  }
  if (!follower.campaign_at) follower.campaign_at = context_.now() + CampaignDelay(fragment);
  if (context_.now() < *follower.campaign_at) return false;

  const bool may_lead =
      fragment.view.HasVoter(context_.self) && !context_.ring.Describe(context_.self).stopping;
  if (follower.failures > 0 || !may_lead) InquireAround(fragment, follower.rumour);
  if (!may_lead) {
    follower.campaign_at = context_.now() + Timeout(follower.failures++);
    return false;
  }
  fragment.role = Candidate{.view = fragment.view,
                            .granted = {context_.self},
                            .highest_term = fragment.term,
                            .deadline = context_.now() + Timeout(follower.failures),
                            .failures = follower.failures};
  context_.Touch(fragment);
  return false;
}

// Voters take turns in the ring's order, so that the wanted leader usually runs unopposed.
Duration Elections::CampaignDelay(const Fragment& fragment) {
  NodeList order = context_.ring.PlacementAt(fragment.arc.begin).goal.voters;
  for (const NodeId voter : fragment.view.voters) {
    if (!Contains(order, voter)) order.push_back(voter);
  }
  const auto ahead =
      std::count_if(order.begin(), absl::c_find(order, context_.self), [&](NodeId n) {
        return fragment.view.HasVoter(n) && context_.ring.HealthOf(n) != Health::kDown;
      });
  const Duration turn = context_.options.election_timeout / 2;
  return ahead == 0 ? Duration() : ahead * turn + context_.random.Between({}, turn / 2);
}

Duration Elections::Timeout(int failures) {
  const Duration base =
      context_.options.election_timeout * (1 << std::min(failures, kMostDoublings));
  return context_.random.Between(base, 2 * base);
}

void Elections::ReviewCandidate(Fragment& fragment, Candidate& candidate) {
  const auto granted = [&](NodeId node) { return Contains(candidate.granted, node); };
  if (context_.now() >= candidate.deadline || !candidate.view.HasVoter(context_.self)) {
    return GiveUp(fragment, fragment.term);
  }
  if (granted(context_.self) && candidate.view.HasQuorum(granted)) {
    return candidate.pre_vote ? Campaign(fragment, candidate.highest_term + 1) : Win(fragment);
  }
  // A promise can be asked for only once, but a refused pre-vote may soon be granted.
  if (candidate.pre_vote && context_.now() >= candidate.retry_at) {
    candidate.asked = candidate.granted;
    candidate.retry_at = context_.now() + Timeout(candidate.failures) / 8;
  }
  AskVoters(fragment, candidate.view.voters);
  if (!candidate.pre_vote && IsHopeless(candidate)) GiveUp(fragment, fragment.term);
}

// As after a split vote. Any promise that is still to come may bring another view.
bool Elections::IsHopeless(const Candidate& candidate) {
  const auto granted = [&](NodeId node) { return Contains(candidate.granted, node); };
  const auto undecided = [&](NodeId node) {
    return !granted(node) && !Contains(candidate.refused, node) &&
           context_.ring.HealthOf(node) != Health::kDown;
  };
  return absl::c_none_of(candidate.asked, undecided) &&
         !candidate.view.HasQuorum([&](NodeId node) { return granted(node) || undecided(node); });
}

// Elections that failed without this voter are no reason to go slowly with it.
void Elections::OnPeerUp(NodeId node) {
  for (size_t i = 0; i < context_.fragments.size(); ++i) {
    Fragment& fragment = context_.fragments[i];
    if (Follower* follower = fragment.follower()) {
      if (follower->failures == 0 || !fragment.view.HasVoter(node)) continue;
      follower->failures = 0;
      follower->campaign_at.reset();
    } else if (Candidate* candidate = fragment.candidate()) {
      if (!candidate->pre_vote || !candidate->view.HasVoter(node)) continue;
      candidate->failures = 0;
      candidate->deadline = context_.now() + Timeout(0);
    }
  }
}

void Elections::GiveUp(Fragment& fragment, Term term) {
  context_.Count(Event::kElectionLost);
  const int failures = fragment.candidate()->failures + 1;
  const NodeList voters = fragment.candidate()->view.voters;
  Follower& follower = context_.Follow(fragment, term, NodeId::kNone);
  follower.failures = failures;
  follower.rumour = voters[context_.random.Below(voters.size())];
  follower.campaign_at = context_.now() + Timeout(failures - 1) / 2;
  InquireAround(fragment, follower.rumour);
}

void Elections::AskVoters(Fragment& fragment, const NodeList& voters) {
  Candidate& candidate = *fragment.candidate();
  for (const NodeId voter : voters) {
    if (Contains(candidate.granted, voter) || voter == context_.self) continue;
    context_.ring.Expect(voter);
    if (Contains(candidate.asked, voter) || !context_.IsUp(voter)) continue;
    candidate.asked.push_back(voter);
    peer::VoteRequest& request =
        *(candidate.pre_vote ? context_.outbox.To(voter) : context_.outbox.OnceDurable(voter))
             .add_vote_requests();
    Encode(fragment.arc, request.mutable_arc());
    request.set_term(candidate.pre_vote ? 0 : fragment.term);
  }
}

void Elections::Campaign(Fragment& fragment, Term term) {
  // Whoever the pre-vote turned up is worth asking, but the view comes from promises alone.
  const Candidate* sounded = fragment.candidate();
  const NodeList also_ask = sounded != nullptr ? sounded->view.voters : NodeList();
  const int failures = sounded != nullptr ? sounded->failures : 0;

  term = std::max(term, fragment.term + 1);
  CHORD_CHECK(term <= Stamp::kMaxTerm);
  context_.Follow(fragment, term, NodeId::kNone);
  fragment.role = Candidate{.pre_vote = false,
                            .view = fragment.view,
                            .deadline = context_.now() + 2 * Timeout(failures),
                            .failures = failures};
  AskVoters(fragment, also_ask);

  peer::Vote& own = *context_.outbox.OnceDurable(context_.self).add_votes();
  Encode(fragment.arc, own.mutable_arc());
  own.set_asked_term(term);
  own.set_granted(true);
}

void Elections::OnVoteRequest(NodeId from, const peer::VoteRequest& request) {
  const bool pre_vote = request.term() == 0;
  for (const Arc& piece : context_.fragments.Pieces(Decode(request.arc()))) {
    Fragment* fragment = &context_.fragments.At(piece.begin);
    // A node that forgot its view can't pass it on, so its promise would mislead.
    const bool forgot = fragment->term != 0 && fragment->view.voters.empty();
    const bool granted = !forgot && (pre_vote ? WouldEncourage(from, *fragment, piece)
                                              : request.term() > fragment->term);
    if (granted && !pre_vote) {
      fragment = &context_.Carve(piece);
      Follower& follower = context_.Follow(*fragment, request.term(), NodeId::kNone);
      follower.rumour = from;
      follower.backing_until = context_.now() + context_.options.election_timeout;
      follower.campaign_at = follower.backing_until + Timeout(0);
    }
    peer::Vote& vote =
        *(pre_vote ? context_.outbox.To(from) : context_.outbox.OnceDurable(from)).add_votes();
    Encode(piece, vote.mutable_arc());
    vote.set_asked_term(request.term());
    vote.set_granted(granted);
    vote.set_term(fragment->term);
    Encode(fragment->view, vote.mutable_view());
  }
}

bool Elections::WouldEncourage(NodeId candidate, Fragment& fragment, const Arc& piece) {
  if (fragment.leader() != nullptr) {
    AnswerAsLeader(candidate, fragment, piece, Stamp());
    // Without a quorum it may have been deposed, and have nobody left in its view to say so.
    return !fragment.leader()->quorum_up;
  }
  // Of two that sound each other out, the one with the lower id goes ahead.
  if (const Candidate* own = fragment.candidate()) {
    return own->pre_vote && (candidate < context_.self || own->failures > 0);
  }
  const Follower& follower = *fragment.follower();
  if (follower.leader == NodeId::kNone) return context_.now() >= follower.backing_until;
  if (follower.leader == candidate || context_.ring.HealthOf(follower.leader) == Health::kDown) {
    return true;
  }
  context_.ring.Expect(follower.leader);
  Inquire(follower.leader, piece, fragment.view.stamp);
  return false;
}

void Elections::OnVote(NodeId from, const peer::Vote& vote) {
  for (const Arc& piece : context_.fragments.Pieces(Decode(vote.arc()))) {
    Fragment& fragment = context_.fragments.At(piece.begin);
    const Candidate* candidate = fragment.candidate();
    if (candidate == nullptr || vote.asked_term() != (candidate->pre_vote ? 0 : fragment.term)) {
      continue;
    }
    if (vote.granted() || vote.term() > fragment.term) {
      Count(context_.Carve(piece), from, vote);
    } else if (!candidate->pre_vote) {
      context_.Carve(piece).candidate()->refused.push_back(from);
    }
  }
}

void Elections::Count(Fragment& fragment, NodeId from, const peer::Vote& vote) {
  Candidate& candidate = *fragment.candidate();
  if (!candidate.pre_vote && !vote.granted()) return GiveUp(fragment, vote.term());
  candidate.highest_term = std::max(candidate.highest_term, vote.term());
  if (!vote.granted()) return;
  if (!Contains(candidate.granted, from)) candidate.granted.push_back(from);
  if (Stamp(vote.view().stamp()) > candidate.view.stamp) {
    context_.Count(Event::kViewAdopted);
    candidate.view = Decode(vote.view());
    for (const NodeId voter : candidate.view.voters) context_.ring.Introduce(voter, from);
  }
}

// It leads once this view, under its own stamp, is on a quorum.
void Elections::Win(Fragment& fragment) {
  context_.Count(Event::kElectionWon);
  View view = std::move(fragment.candidate()->view);
  fragment.role = Leader{.settled_to = fragment.arc.begin,
                         .hunted_to = fragment.arc.begin,
                         .purged_at = Stamp(fragment.term, 0)};
  context_.ChangeView(fragment, std::move(view));
}

void Elections::OnHandOver(const peer::HandOver& hand_over) {
  for (const Arc& piece : context_.fragments.Pieces(Decode(hand_over.arc()))) {
    const Fragment& fragment = context_.fragments.At(piece.begin);
    if (fragment.term == hand_over.term() && fragment.view.HasVoter(context_.self)) {
      Campaign(context_.Carve(piece), 0);
    }
  }
}

peer::Inquiry& Elections::Inquire(NodeId node, const Arc& arc, Stamp stamp) {
  peer::Inquiry& inquiry = *context_.outbox.To(node).add_inquiries();
  Encode(arc, inquiry.mutable_arc());
  inquiry.set_stamp(stamp.raw());
  return inquiry;
}

// This node may have been removed while it was away, and the arc may have moved on since.
void Elections::InquireAround(const Fragment& fragment, NodeId rumour) {
  context_.ring.FindDistantOwner(fragment.arc.begin, [this, arc = fragment.arc](NodeId owner) {
    if (owner != context_.self) Inquire(owner, arc, Stamp());
  });
  NodeList nodes = context_.ring.PlacementAt(fragment.arc.begin).goal.voters;
  nodes.insert(nodes.end(), fragment.view.voters.begin(), fragment.view.voters.end());
  nodes.push_back(rumour);
  absl::c_sort(nodes);
  nodes.erase(std::unique(nodes.begin(), nodes.end()), nodes.end());
  for (const NodeId node : nodes) {
    if (node != NodeId::kNone && node != context_.self && context_.IsUp(node)) {
      Inquire(node, fragment.arc, Stamp());
    }
  }
}

void Elections::Audit() {
  std::map<NodeId, std::vector<const Fragment*>> by_leader;
  for (size_t i = 0; i < context_.fragments.size(); ++i) {
    const Follower* follower = context_.fragments[i].follower();
    if (follower != nullptr && follower->leader != NodeId::kNone) {
      by_leader[follower->leader].push_back(&context_.fragments[i]);
    }
  }
  if (by_leader.empty()) return;
  auto next = by_leader.upper_bound(last_audited_);
  if (next == by_leader.end()) next = by_leader.begin();
  last_audited_ = next->first;
  context_.ring.Expect(last_audited_);
  for (const Fragment* fragment : next->second) {
    Inquire(last_audited_, fragment->arc, fragment->view.stamp);
  }
}

bool Elections::CheckCaughtUp() {
  bool all = true;
  for (size_t i = 0; i < context_.fragments.size(); ++i) {
    const Fragment& fragment = context_.fragments[i];
    if (!fragment.view.HasVoter(context_.self)) {
      for (Position at = fragment.arc.begin; all && at < fragment.arc.end;) {
        RingView::Placement placement = context_.ring.PlacementAt(at);
        all = !Contains(placement.goal.voters, context_.self);
        at = std::move(placement.end);
      }
    } else if (const Leader* leader = fragment.leader()) {
      all = all && leader->established && fragment.AllSettled();
    } else if (const Follower* follower = fragment.follower();
               follower == nullptr || follower->leader == NodeId::kNone) {
      all = false;
    } else if (!follower->caught_up) {
      Inquire(follower->leader, fragment.arc, fragment.view.stamp).set_catching_up(true);
      all = false;
    }
  }
  return all;
}

void Elections::OnCaughtUp(NodeId from, const Arc& arc) {
  for (const Arc& piece : context_.fragments.Pieces(arc)) {
    Fragment& fragment = context_.fragments.At(piece.begin);
    Follower* follower = fragment.follower();
    if (follower != nullptr && follower->leader == from && piece.Covers(fragment.arc))
      follower->caught_up = true;
  }
}

void Elections::OnInquiry(NodeId from, const peer::Inquiry& inquiry) {
  for (const Arc& piece : context_.fragments.Pieces(Decode(inquiry.arc()))) {
    Fragment& fragment = context_.fragments.At(piece.begin);
    if (fragment.leader() != nullptr) {
      AnswerAsLeader(from, fragment, piece, Stamp(inquiry.stamp()));
      const Progress* member = fragment.leader()->Find(from);
      if (inquiry.catching_up() && member != nullptr && fragment.CaughtUp(*member))
        Encode(piece, context_.outbox.To(from).add_caught_up());
      continue;
    }
    peer::Referral& referral = *context_.outbox.To(from).add_referrals();
    Encode(piece, referral.mutable_arc());
    if (const Follower* follower = fragment.follower()) {
      referral.set_try_node(
          Raw(follower->leader != NodeId::kNone ? follower->leader : follower->rumour));
    }
  }
}

void Elections::AnswerAsLeader(NodeId from, Fragment& fragment, const Arc& piece, Stamp known) {
  if (Progress* member = fragment.leader()->Find(from)) {
    if (known == fragment.view.stamp) return;
    member->announced = Stamp();
    context_.Touch(fragment);
  } else if (fragment.ViewOnQuorum()) {
    SendDrop(fragment, piece, from);
  }
}

void Elections::SendDrop(const Fragment& fragment, const Arc& arc, NodeId to) {
  peer::Drop& drop = *context_.outbox.To(to).add_drops();
  Encode(arc, drop.mutable_arc());
  Encode(fragment.view, drop.mutable_view());
}

void Elections::OnReferral(NodeId from, const peer::Referral& referral) {
  const NodeId lead{referral.try_node()};
  const bool has_lead = lead != NodeId::kNone && lead != context_.self;
  for (const Arc& piece : context_.fragments.Pieces(Decode(referral.arc()))) {
    Fragment& fragment = context_.fragments.At(piece.begin);
    Follower* follower = fragment.follower();
    if (follower == nullptr || !fragment.view.Names(context_.self)) continue;
    if (follower->leader == from) {
      follower = context_.Carve(piece).follower();
      follower->leader = NodeId::kNone;
    }
    if (has_lead && follower->leader == NodeId::kNone && !fragment.view.HasVoter(lead)) {
      follower->rumour = lead;
      context_.ring.Introduce(lead, from);
    }
  }
}

}  // namespace chord
