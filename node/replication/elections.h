#pragma once

#include "node/replication/context.h"

namespace chord {

// How a fragment gets a leader, and how its other members find out who that is.
//
// There are no heartbeats for each arc. A follower believes in its leader until that peer is down,
// restarts, or says that it no longer leads.
class Elections {
 public:
  explicit Elections(Context& context) : context_(context) {}

  // For a fragment that this node doesn't lead. Returns whether it needs no further attention.
  bool Review(Fragment& fragment);

  // Skips the pre-vote, and takes `term` or the next one, whichever is higher.
  void Campaign(Fragment& fragment, Term term);

  // Asks one leader, each in turn, whether it still leads what this node thinks it does.
  void Audit();

  // Whether this node votes wherever the ring wants it, and has all those arcs' keys. It asks the
  // leaders that have yet to say so.
  bool CheckCaughtUp();
  void OnCaughtUp(NodeId from, const Arc& arc);

  void OnPeerUp(NodeId node);
  void OnVoteRequest(NodeId from, const peer::VoteRequest& request);
  void OnVote(NodeId from, const peer::Vote& vote);
  void OnHandOver(const peer::HandOver& hand_over);
  void OnInquiry(NodeId from, const peer::Inquiry& inquiry);
  void OnReferral(NodeId from, const peer::Referral& referral);

  // Rule 7's message. The view must be on a quorum.
  void SendDrop(const Fragment& fragment, const Arc& arc, NodeId to);

 private:
  bool ReviewFollower(Fragment& fragment, Follower& follower);
  void ReviewCandidate(Fragment& fragment, Candidate& candidate);
  Duration CampaignDelay(const Fragment& fragment);
  Duration Timeout(int failures);
  bool IsHopeless(const Candidate& candidate);
  void GiveUp(Fragment& fragment, Term term);

  void AskVoters(Fragment& fragment, const NodeList& voters);
  bool WouldEncourage(NodeId candidate, Fragment& fragment, const Arc& piece);
  void Count(Fragment& fragment, NodeId from, const peer::Vote& vote);
  void Win(Fragment& fragment);

  peer::Inquiry& Inquire(NodeId node, const Arc& arc, Stamp stamp);
  void InquireAround(const Fragment& fragment, NodeId rumour);
  void AnswerAsLeader(NodeId from, Fragment& fragment, const Arc& piece, Stamp known);

  Context& context_;
  NodeId last_audited_ = NodeId::kNone;
};

}  // namespace chord
