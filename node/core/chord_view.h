#pragma once

#include "node/core/ring_clock.h"
#include "node/replication/ring_view.h"
#include "node/ring/partitioner.h"
#include "node/routing/router.h"

namespace chord {

// Tells replication where Chord wants each arc: on the first distinct nodes clockwise, led by the
// first of them that is up.
class ChordView final : public RingView {
 public:
  ChordView(Router& router, const RingClock& clock, Partitioner partitioner)
      : router_(router), clock_(clock), partitioner_(std::move(partitioner)) {}

  const Partitioner& partitioner() const { return partitioner_; }
  const v1::Layout& layout() const { return layout_; }
  void SetLayout(const v1::Layout& layout) { partitioner_.SetLayout(layout_ = layout); }

  Placement PlacementAt(PositionView position) const override;
  Peer Describe(NodeId node) const override;
  RingTime WallTime() const override { return clock_.Now(); }
  HandoverLimits Handover() const override {
    return {layout_.handover_paused(), layout_.handover_bytes_per_second()};
  }
  Health HealthOf(NodeId node) override;
  void Expect(NodeId node) override;
  void Introduce(NodeId node, NodeId source) override;
  void FindDistantOwner(PositionView position, std::function<void(NodeId)> found) override;

 private:
  Router& router_;
  const RingClock& clock_;
  Partitioner partitioner_;
  v1::Layout layout_;
};

}  // namespace chord
