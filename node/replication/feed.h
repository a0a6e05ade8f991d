#pragma once

#include <deque>
#include <map>
#include <vector>

#include "node/replication/context.h"
#include "node/replication/slots.h"

namespace chord {

// Carries a leader's views and records to the members of its views: one Append for each peer and
// round, whatever the number of arcs. The leader is a member like any other, whose acknowledgement
// is its own disk's.
//
// No message is ever sent again. What a member misses is listed, and it gets the current state.
class Feed {
 public:
  explicit Feed(Context& context) : context_(context) {}

  // Stores a record, or an erasure, and sends it to all members. `key` is its entry, if it has one.
  void Publish(Fragment& fragment, const Record& record, const InFlight* key = nullptr);
  // Sends a member a record that it lacks.
  void Repair(Fragment& fragment, Progress& member, const Record& record);
  // Sends members what they have missed, as far as there is room.
  void CatchUp(Fragment& fragment);

  bool HasRoom(NodeId node);

  void OnAck(NodeId from, const peer::Ack& ack);
  // Nothing that was sent to this peer will be acknowledged.
  void OnPeerLost(NodeId node);
  void OnRingChanged();

  void WakeWaiting() { loads_.WakeWaiting(context_); }
  void Tick();
  // Ends the round.
  void Flush();

  bool idle() const;

 private:
  struct SentClaim {
    Arc arc;
    Stamp stamp;
  };
  struct SentRecord {
    Record record;
    Term term = 0;
    const InFlight* key = nullptr;  // Only to be prefetched: it may be gone.
  };
  struct Batch {
    Round round = 0;
    Time sent_at;
    size_t bytes = 0;
    std::vector<SentClaim> claims;
    std::vector<SentRecord> records;
  };
  struct Channel {
    bool up = false;
    bool nudge = false;  // Send an Append even if it is empty.
    Batch open;
    peer::Append append;  // The claims of `open`.
    std::deque<Batch> sent;
    size_t unacknowledged_bytes = 0;
  };

  Channel& ChannelTo(NodeId node);
  void Send(Fragment& fragment, Progress& member, const Record& record, const InFlight* key);
  void Miss(Fragment& fragment, Progress& member, PositionView position);
  void OnLoaded(NodeId node, Term term, const Record& record);
  void Resend(Fragment& fragment, Progress& member);
  NodeList Confirmers(const Fragment& fragment);
  void AddClaims(Fragment& fragment);
  void Close(NodeId node, Channel& channel);

  // Calls `visit(fragment, member)` wherever the claim still concerns the node.
  template <typename Visit>
  void ForEachClaimed(NodeId node, Round round, const SentClaim& claim, Visit visit);
  void Lose(NodeId node, const Batch& batch);
  void OnRefusal(NodeId from, const Batch& batch, const peer::Ack::Refusal& refusal);
  void AcknowledgeRecords(NodeId from, const Batch& batch, const peer::Ack& ack);

  Context& context_;
  std::map<NodeId, Channel> channels_;
  // About a window of missed records is read from disk at a time, going by their recent sizes.
  Slots loads_{1};
  size_t loaded_bytes_ = 0;
};

}  // namespace chord
