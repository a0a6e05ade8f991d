#pragma once

#include <map>
#include <vector>

#include "node/routing/lookups.h"
#include "node/routing/routing_state.h"
#include "node/routing/stabilizer.h"

namespace chord {

// One node's part of Chord: who is on the ring, who is up, and who owns an id.
// Messages and ticks go in; TakeChanges and TakeMessages give what follows from them.
class Router {
 public:
  Router(const v1::RingSettings& ring, const DescriptorPtr& self, const RoutingOptions& options,
         const Clock& clock, Stabilizer::Pins pins)
      : state_(ring, self, options, clock),
        lookups_(state_),
        stabilizer_(state_, lookups_, std::move(pins)) {}

  const RoutingState& state() const { return state_; }
  const Directory& directory() const { return state_.directory; }
  Liveness& liveness() { return state_.liveness; }

  void Learn(const DescriptorPtr& node);
  void Introduce(NodeId node, peer::Introduction& introduction) const {
    stabilizer_.Introduce(node, introduction);
  }
  void Describe(NodeId node, NodeId source) { stabilizer_.Describe(node, source); }

  // Enters the ring, knowing only these nodes. Stabilization finds the rest.
  void Join(const std::vector<peer::Introduction>& known);
  // For the paper's experiments, which show what lookups can do alone.
  void StopStabilizing() { stabilizing_ = false; }

  void set_layout_version(uint64_t version) { state_.layout_version = version; }
  // Replaces this node's descriptor, and sends it to the peers that are up.
  void Publish(const DescriptorPtr& self);

  void FindSuccessor(Id id, v1::Route route, Time deadline, Lookups::Callback done) {
    lookups_.FindSuccessor(id, route, deadline, std::move(done));
  }
  // Whether the table can be trusted for this id without a lookup.
  bool KnowsOwner(Id id) const;
  v1::GetFingersResponse Fingers() const;
  // Whether the health of every peer that routing needs is known.
  bool PeersContacted() const { return stabilizer_.PeersContacted(); }

  void Receive(NodeId from, const peer::Routing& message);
  void Tick();

  // The peers whose health changed since the last call.
  std::vector<NodeId> TakeChanges();
  std::map<NodeId, peer::Routing> TakeMessages();

  bool idle() const { return lookups_.idle(); }

 private:
  RoutingState state_;
  Lookups lookups_;
  Stabilizer stabilizer_;
  bool stabilizing_ = true;
};

}  // namespace chord
