#include "node/replication/fragment.h"

#include <algorithm>

namespace chord {
namespace {

// Moves the entries of a sorted container from `at` on.
template <typename Tree>
Tree TakeFrom(Tree& tree, PositionView at) {
  const auto first = tree.lower_bound(at);
  Tree upper(std::make_move_iterator(first), std::make_move_iterator(tree.end()));
  tree.erase(first, tree.end());
  return upper;
}

// Moves the requests for positions from `at` on, keeping their order.
template <typename Queue>
Queue TakeRequestsFrom(Queue& queue, PositionView at) {
  const auto first = std::stable_partition(
      queue.begin(), queue.end(), [at](const auto& item) { return item.request.position() < at; });
  Queue upper(std::make_move_iterator(first), std::make_move_iterator(queue.end()));
  queue.erase(first, queue.end());
  return upper;
}

// Leaves a cursor within the lower part, and returns the one for the upper part.
Position SplitCursor(Position& cursor, PositionView at) {
  Position upper(std::max<PositionView>(cursor, at));
  if (cursor > at) cursor = at;
  return upper;
}

Leader SplitLeader(Leader& lower, PositionView at, std::deque<Held>& held) {
  // Work that spans the cut starts over.
  lower.step.reset();
  lower.hunting.reset();
  lower.goal.reset();
  if (std::exchange(lower.reaping, {})) lower.first_expiry = 0;
  for (PendingScan& scan : std::exchange(lower.scans, {})) {
    held.push_back({scan.request, scan.request.deadline});
  }

  Leader upper{.seq = lower.seq,
               .established = lower.established,
               .quorum_up = lower.quorum_up,
               .hand_over = lower.hand_over,
               .removed = lower.removed,
               .read_round = lower.read_round,
               .poll_round = lower.poll_round,
               .barrier = lower.barrier,
               .in_flight = TakeFrom(lower.in_flight, at),
               .reads = TakeRequestsFrom(lower.reads, at),
               .settled_to = SplitCursor(lower.settled_to, at),
               .settled_keys = TakeFrom(lower.settled_keys, at),
               .settling = TakeFrom(lower.settling, at),
               .tombstones = TakeFrom(lower.tombstones, at),
               .hunted_to = SplitCursor(lower.hunted_to, at),
               .purged_at = lower.purged_at,
               .first_expiry = lower.first_expiry};
  for (Progress& member : lower.members) {
    PositionSet missed = std::exchange(member.missed, {});
    Progress& copy = upper.members.emplace_back(member);
    copy.missed = TakeFrom(missed, at);
    copy.equal_to = SplitCursor(member.equal_to, at);
    member.missed = std::move(missed);
  }
  return upper;
}

}  // namespace

Fragment Fragment::SplitOff(PositionView at) {
  Fragment upper{.term = term, .view = view};
  if (Leader* lower = leader()) {
    upper.role = SplitLeader(*lower, at, held);
  } else if (Follower* following = follower()) {
    following->sweeping.reset();
    upper.role = *following;
    upper.follower()->swept_to = SplitCursor(following->swept_to, at);
  } else {
    upper.role = *candidate();
  }
  upper.held = TakeRequestsFrom(held, at);
  return upper;
}

bool Fragment::ViewOnQuorum() const {
  return view.HasQuorum([this](NodeId node) { return leader()->Of(node).view == view.stamp; });
}

bool Fragment::Confirmed(NodeId self, Round round) const {
  return view.HasQuorum(
      [&](NodeId node) { return node == self || leader()->Of(node).confirmed >= round; });
}

bool Fragment::OnQuorum(const InFlight& key, Stamp stamp) const {
  return view.HasQuorum([&](NodeId node) { return key.AckOf(node) >= stamp; });
}

bool Fragment::SentAll(const Progress& member) const {
  return member.equal_to >= arc.end && !member.untracked && member.missed.empty();
}

// Acknowledgements come in order, so by `confirmed` whatever was lost before it is in `missed`.
bool Fragment::Holds(const Progress& member, Round round) const {
  return SentAll(member) && member.confirmed >= std::max({round, member.repaired, member.joined});
}

bool Fragment::Synced() const {
  const Leader& state = *leader();
  return view.learners.empty() && !state.hand_over && state.removed.empty() &&
         absl::c_all_of(state.members, [&](const Progress& member) { return CaughtUp(member); });
}

}  // namespace chord
