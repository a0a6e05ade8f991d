#pragma once

#include <cstdint>
#include <deque>

#include "absl/container/flat_hash_map.h"
#include "node/replication/context.h"

namespace chord {

// Confirms reads with one small message for each peer, however many keys and arcs they touch.
//
// A node's *standing* is a number that grows whenever any of its terms does. A voter gives it with
// each acknowledgement of a claim. If it gives the same one later, it is still in that term, which
// is all that a read needs to know. So the answer to a check waits for no disk.
//
// The key is looked at only after the answers, so a read needs no state of its own. One that turns
// out to need more is submitted as a request.
class Checks {
 public:
  explicit Checks(Context& context) : context_(context) {}

  // Whether this node expects to be able to read the key once this round is answered.
  bool Foresee(PositionView position);
  // Checks of rounds up to this one have been answered, or are overdue.
  Round AnsweredThrough();
  // For a read that arrived by `round`: the record, which may be an absent one or a tombstone, or
  // null if it takes a request.
  Record Read(PositionView position, Round round);

  void OnStanding(NodeId from, uint64_t standing);
  void OnChecked(NodeId from, const peer::Checked& checked);
  void OnRingChanged();
  void OnPeerLost(NodeId node) { peers_.erase(node); }
  // Just before the round ends.
  void Flush();
  bool has_work() const { return !due_.empty(); }

 private:
  struct Peer {
    bool up = false;
    uint64_t standing = 0;  // The highest that it has given.
    Round asked = 0;
    Round sent = 0;  // Below `asked` while a check is held.
    Round answered = 0;
    uint64_t answered_standing = 0;
    Time waiting_since;
    Duration round_trip{};
  };
  struct Sent {
    NodeId to;
    Round round;
    Time overdue_at;
  };

  Peer& PeerOf(NodeId node);
  bool AskQuorum(Fragment& fragment);
  bool Confirmed(const Fragment& fragment, Round round);

  Context& context_;
  absl::flat_hash_map<NodeId, Peer> peers_;
  NodeList due_;
  NodeList held_;
  std::deque<Sent> sent_;
};

}  // namespace chord
