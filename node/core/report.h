// What a node says of itself and the ring, for clients and `chord status`.
#pragma once

#include <functional>

#include "chord/v1/admin.pb.h"
#include "node/replication/replicator.h"
#include "node/routing/routing_state.h"

namespace chord {

v1::GetRingResponse DescribeRing(const v1::RingSettings& settings, const RoutingState& ring);

// Adds the state of the node's arcs.
void ReportArcs(const Replicator& replicator, v1::NodeReport& report);

// Adds the counts of users' keys, given a report with its arcs.
void CountKeys(Store& store, v1::NodeReport report, std::function<void(v1::NodeReport)> done);

}  // namespace chord
