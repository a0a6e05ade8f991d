#pragma once

#include <functional>

#include "node/ring/basics.h"
#include "node/ring/position.h"

namespace chord {

// Where an arc should live.
struct Goal {
  NodeList voters;  // Clockwise.
  NodeId leader = NodeId::kNone;

  // The order of the voters only breaks ties, so it is no reason to split an arc.
  bool SamePlace(const Goal& other) const {
    return leader == other.leader && absl::c_is_permutation(voters, other.voters);
  }
};

// The time lies between these, which are equal unless clocks disagree. So that no key expires
// early, deadlines are set by the latest and enforced by the earliest.
struct RingTime {
  UnixMs earliest = 0;  // 0 until some peer has given its time.
  UnixMs latest = 0;

  // Whether the deadline seems to have passed, by a clock that nobody has vouched for yet.
  bool AwaitsPeersFor(UnixMs deadline) const { return earliest == 0 && deadline < latest; }
};

// What replication needs to know about the ring. None of it matters for safety.
class RingView {
 public:
  struct Placement {
    Goal goal;
    Position end;  // The goal holds at least up to here.
  };
  struct Peer {
    bool known = false;
    bool leaving = false;   // Or has left.
    bool forced = false;    // Leaving, even if nobody replaces it.
    bool stopping = false;  // About to restart.
    uint64_t zone = 0;      // 0 for none.
  };
  struct HandoverLimits {
    bool paused = false;
    uint64_t bytes_per_second = 0;  // 0 for no limit.
  };

  virtual ~RingView() = default;

  virtual Placement PlacementAt(PositionView position) const = 0;
  virtual Peer Describe(NodeId node) const = 0;
  virtual RingTime WallTime() const = 0;
  virtual HandoverLimits Handover() const = 0;

  // Asking about a peer of unknown health starts finding out.
  virtual Health HealthOf(NodeId node) = 0;
  // Something is waiting for this peer.
  virtual void Expect(NodeId node) = 0;
  // `source` spoke of `node`, and can say who that is.
  virtual void Introduce(NodeId node, NodeId source) = 0;
  // Looks up the owner of a position that is too far away for PlacementAt to be sure of.
  virtual void FindDistantOwner(PositionView position, std::function<void(NodeId)> found) = 0;
};

}  // namespace chord
