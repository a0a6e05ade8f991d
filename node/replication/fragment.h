// A fragment is an arc whose points all have the same replication state on this node. Every rule
// is about a point, so a fragment can be split anywhere by copying that state.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <variant>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/btree_set.h"
#include "node/replication/request.h"
#include "node/replication/ring_view.h"
#include "node/replication/view.h"

namespace chord {

// Counts this node's batches of Appends. An acknowledged round dates what a replica has seen.
using Round = uint64_t;

// Copies are counted to tell how much of something is under way, however each piece of it ends.
using Ticket = std::shared_ptr<const char>;
inline Ticket NewTicket() { return std::make_shared<const char>(); }

using PositionSet = absl::btree_set<Position, std::less<>>;

// What a leader knows of one member of its view, itself included, in this term.
struct Progress {
  NodeId node = NodeId::kNone;
  Round joined = 0;  // Acknowledgements of earlier rounds don't count.

  Stamp view;             // The newest view that it has acknowledged.
  Stamp announced;        // The newest that is on its way.
  Round confirmed = 0;    // The latest round in which it acknowledged a claim.
  uint64_t standing = 0;  // What it gave with that acknowledgement; 0 for nothing.
  Round asked = 0;        // The latest round in which it was sent one.

  // Below this position, it was sent all that it takes to equal the leader, except `missed`.
  Position equal_to;
  bool summarized = false;  // The comparison of whole digests has been tried.
  PositionSet missed;
  size_t missed_bytes = 0;
  bool untracked = false;  // It missed too much to list, so its sync starts over.
  Round repaired = 0;      // The latest round in which it was sent something that it lacked.
  std::weak_ptr<const char> loading;  // Missed records are being read from disk.
};

// A request whose result is decided, and waits for a quorum.
struct Pending {
  Request request;
  Result result;
  Round round = 0;  // A read is confirmed by this round or a later one. 0 for a write.
};

struct PendingScan {
  Request request;
  Page page;
  uint64_t count = 0;
  Round round = 0;
};

// A key whose latest write isn't on a quorum yet.
struct InFlight {
  Stamp latest;
  absl::InlinedVector<std::pair<NodeId, Stamp>, 3> acks;  // Each member's highest.
  absl::InlinedVector<Pending, 1> waiters;
  bool release_due = false;

  Stamp AckOf(NodeId node) const {
    const auto ack = absl::c_find_if(acks, [node](const auto& a) { return a.first == node; });
    return ack == acks.end() ? Stamp() : ack->second;
  }
  void SetAck(NodeId node, Stamp stamp) {
    for (auto& ack : acks) {
      if (ack.first != node) continue;
      ack.second = stamp;
      return;
    }
    acks.emplace_back(node, stamp);
  }
};

// A key that is being read from a quorum.
struct Settling {
  Record own;
  std::vector<std::pair<NodeId, Record>> copies;
  std::vector<Request> requests;
  int asks = 0;
  Time ask_again_at;
};

// One comparison of an arc with some members: by its digest, or else of one page, by buckets.
struct SyncStep {
  uint64_t id = 0;
  Ticket slot;
  Ticket copying;  // If learners take part in a page.
  int asks = 0;
  Time ask_again_at;
  bool by_digest = false;
  std::optional<Summary> summary;
  std::optional<Page> page;
  Arc arc;
  size_t buckets = 0;
  std::map<NodeId, std::optional<peer::Comparison>> replies;
  PositionSet written;  // Since the page was read. The feed takes care of these.
  std::optional<std::vector<Position>> disputed;  // Keys that it waits to see settled.
};

struct HandOver {
  NodeId to = NodeId::kNone;  // This node itself, to be elected in a higher term.
  Term term = 0;              // The least term for that.
  Time deadline;
};

struct Tombstone {
  Stamp stamp;
  Round seen = 0;
};

// One pass over a fragment, to delete the keys that have expired.
struct Reaping {
  Position reached;
  Position due_to;  // From `reached` up to here, some key is thought to have expired.
  std::weak_ptr<const char> reading;
};

struct Follower {
  NodeId leader = NodeId::kNone;
  NodeId rumour = NodeId::kNone;    // Might know who leads.
  std::optional<Time> campaign_at;  // Set while there is no leader.
  Time backing_until;               // It has just promised, so it encourages no other candidate.
  int failures = 0;
  bool caught_up = false;  // The leader has said so, when asked.

  // Outside the view, the records below this position are gone.
  Position swept_to;
  std::weak_ptr<const char> sweeping;
};

struct Candidate {
  bool pre_vote = true;
  View view;  // The highest-stamped among the answers.
  NodeList asked;
  NodeList granted;
  NodeList refused;  // Promises only.
  Term highest_term = 0;
  Time retry_at;
  Time deadline;
  int failures = 0;
};

struct Leader {
  uint64_t seq = 0;
  absl::InlinedVector<Progress, 4> members;
  bool established = false;  // A view of this term has been on a quorum.
  bool quorum_up = false;
  bool calm = false;  // Nothing but requests waits for acknowledgements.
  std::optional<Goal> goal;
  std::optional<HandOver> hand_over;
  Time hand_over_after;
  NodeList removed;  // To be told to drop, once the view is on a quorum.

  Round read_round = 0;  // A quorum is asked to confirm this round,
  Round poll_round = 0;  // and all members this one.
  Round read_round_at_tick = 0;
  Round checked_round = 0;    // A quorum is sent a check in this round,
  Round confirmed_round = 0;  // and has answered those of this one.
  Round barrier = 0;          // When the voters last changed, or the last key was settled.

  std::map<Record, InFlight, ByPosition> in_flight;
  std::deque<Pending> reads;  // By round.
  std::vector<PendingScan> scans;

  Position settled_to;
  PositionSet settled_keys;  // Above settled_to.
  std::map<Position, Settling, std::less<>> settling;
  std::optional<SyncStep> step;
  Time sync_after;

  absl::btree_map<Position, Tombstone, std::less<>> tombstones;
  Position hunted_to;  // Below this, `tombstones` is complete.
  std::weak_ptr<const char> hunting;
  Time purge_after;
  Stamp purged_at;  // A key that has no record was last deleted by this stamp, if ever.

  // No deadline comes before this, apart from what `reaping` has yet to reach. 0 if unknown.
  UnixMs first_expiry = 0;
  std::optional<Reaping> reaping;

  // Without a quorum in sight, a write that isn't begun can still be refused cleanly.
  bool serves() const { return established && quorum_up && !hand_over; }

  Progress* Find(NodeId node) {
    const auto found = absl::c_find_if(members, [node](const auto& m) { return m.node == node; });
    return found == members.end() ? nullptr : &*found;
  }
  const Progress& Of(NodeId node) const {
    return *absl::c_find_if(members, [node](const auto& m) { return m.node == node; });
  }
};

struct Held {
  Request request;
  Time until;
};

struct Fragment {
  Arc arc;
  // Durable.
  Term term = 0;
  View view;

  std::variant<Follower, Candidate, Leader> role;
  // Requests that wait for an election, a hand-over or room to write.
  std::deque<Held> held;

  bool restless = false;  // Has work under way, so ticks review it.
  bool review_due = false;
  bool claims_due = false;

  Follower* follower() { return std::get_if<Follower>(&role); }
  Candidate* candidate() { return std::get_if<Candidate>(&role); }
  Leader* leader() { return std::get_if<Leader>(&role); }
  const Follower* follower() const { return std::get_if<Follower>(&role); }
  const Leader* leader() const { return std::get_if<Leader>(&role); }

  Fragment SplitOff(PositionView at);

  // The rest is for a leader.
  bool AllSettled() const { return leader()->settled_to >= arc.end; }
  bool ViewOnQuorum() const;
  bool Confirmed(NodeId self, Round round) const;
  // Whether the key's record with this stamp, or a later one, is on a quorum.
  bool OnQuorum(const InFlight& key, Stamp stamp) const;
  bool SentAll(const Progress& member) const;
  // Whether the member has on disk the leader's copy as of `round`, or a newer one.
  bool Holds(const Progress& member, Round round) const;
  // Whether the member has the view and every key, but for writes that are on their way.
  bool CaughtUp(const Progress& member) const {
    return AllSettled() && member.view == view.stamp && Holds(member, leader()->barrier);
  }
  // Whether every member holds everything, with no change under way.
  bool Synced() const;
};

}  // namespace chord
