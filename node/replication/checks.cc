#include "node/replication/checks.h"

#include <span>

#include "node/replication/operations.h"

namespace chord {
namespace {

// Beyond its usual round trip, before another voter is preferred, and before reads give up on it.
constexpr std::chrono::milliseconds kSlow{4};
constexpr std::chrono::milliseconds kOverdue{15};
constexpr std::chrono::milliseconds kLongestGathering{1};

}  // namespace

Checks::Peer& Checks::PeerOf(NodeId node) {
  const auto [peer, is_new] = peers_.try_emplace(node);
  if (is_new) peer->second.up = context_.IsUp(node);
  return peer->second;
}

bool Checks::Foresee(PositionView position) {
  Fragment& fragment = context_.fragments.At(position);
  Leader* leader = fragment.leader();
  if (leader == nullptr || !leader->serves()) return false;
  if (leader->checked_round == context_.round) return true;
  if (!AskQuorum(fragment)) return false;
  leader->checked_round = context_.round;
  return true;
}

// Just enough voters: those that answer promptly, and otherwise the same ones for every fragment,
// so that few peers get a message.
bool Checks::AskQuorum(Fragment& fragment) {
  Leader& leader = *fragment.leader();
  absl::InlinedVector<std::tuple<bool, bool, NodeId>, 4> voters;
  for (const Progress& member : leader.members) {
    if (member.node == context_.self || !fragment.view.HasVoter(member.node)) continue;
    const Peer& peer = PeerOf(member.node);
    if (!peer.up) continue;
    if (member.standing != 0 && member.standing == peer.standing) {
      const bool slow = peer.answered < peer.asked &&
                        context_.now() - peer.waiting_since > 2 * peer.round_trip + kSlow;
      voters.emplace_back(slow, peer.asked != context_.round, member.node);
    } else if (member.confirmed >= member.asked) {
      leader.poll_round = context_.round;
      context_.WantClaims(fragment);
    }
  }
  const size_t needed = fragment.view.voters.size() / 2;
  if (voters.size() < needed) return false;
  absl::c_sort(voters);
  for (const auto& [slow, unasked, node] : std::span(voters).first(needed)) {
    if (!unasked) continue;
    Peer& peer = PeerOf(node);
    if (std::exchange(peer.asked, context_.round) <= peer.answered)
      peer.waiting_since = context_.now();
    due_.push_back(node);
  }
  return true;
}

// While a near peer's answer is awaited, reads gather for the next check.
void Checks::Flush() {
  for (const NodeId node : due_) {
    sent_.push_back(
        {node, context_.round, context_.now() + 4 * PeerOf(node).round_trip + kOverdue});
    if (!Contains(held_, node)) held_.push_back(node);
  }
  due_.clear();
  for (const NodeId node : std::exchange(held_, {})) {
    Peer& peer = PeerOf(node);
    if (peer.answered < peer.sent &&
        std::max(peer.round_trip, context_.now() - peer.waiting_since) < kLongestGathering) {
      held_.push_back(node);
    } else {
      context_.outbox.To(node).set_check(peer.asked = peer.sent = context_.round);
    }
  }
}

void Checks::OnStanding(NodeId from, uint64_t standing) {
  Peer& peer = PeerOf(from);
  peer.standing = std::max(peer.standing, standing);
}

void Checks::OnChecked(NodeId from, const peer::Checked& checked) {
  constexpr Duration kLongestRoundTrip = std::chrono::milliseconds(250);
  OnStanding(from, checked.standing());
  Peer& peer = PeerOf(from);
  if (checked.round() <= peer.answered || checked.round() > peer.asked) return;
  peer.answered = checked.round();
  peer.answered_standing = checked.standing();
  const Duration waited = context_.now() - std::exchange(peer.waiting_since, context_.now());
  peer.round_trip += (std::min(waited, kLongestRoundTrip) - peer.round_trip) / 8;
}

void Checks::OnRingChanged() {
  // Not in the table's order, since asking may send a ping.
  NodeList nodes;
  for (const auto& [node, peer] : peers_) nodes.push_back(node);
  absl::c_sort(nodes);
  for (const NodeId node : nodes) peers_[node].up = context_.IsUp(node);
}

Round Checks::AnsweredThrough() {
  for (; !sent_.empty(); sent_.pop_front()) {
    const Sent& oldest = sent_.front();
    const Peer& peer = PeerOf(oldest.to);
    if (peer.up && peer.answered < oldest.round && context_.now() < oldest.overdue_at)
      return oldest.round - 1;
  }
  return context_.round - 1;
}

bool Checks::Confirmed(const Fragment& fragment, Round round) {
  return fragment.view.HasQuorum([&](NodeId node) {
    if (node == context_.self) return true;
    const Progress& member = fragment.leader()->Of(node);
    const Peer& peer = PeerOf(node);
    return member.confirmed >= round ||
           (peer.answered >= round && peer.answered_standing == member.standing);
  });
}

// A later leader may have come since the answers, but it began after the read did, and so after
// every write of this term that is on a quorum.
Record Checks::Read(PositionView position, Round round) {
  Fragment& fragment = context_.fragments.At(position);
  Leader* leader = fragment.leader();
  if (leader == nullptr || !leader->serves()) return {};
  if (leader->confirmed_round < round) {
    if (!Confirmed(fragment, round)) return {};
    leader->confirmed_round = round;
  }
  Record record = context_.store.Peek(position);
  if (!record || !Operations::IsSettled(fragment, record) || leader->in_flight.contains(record))
    return {};
  if (record.expires_at() != kNever && record.expires_at() < context_.ring.WallTime().latest)
    return {};
  return record;
}

}  // namespace chord
