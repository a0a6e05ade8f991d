#include "node/core/report.h"

#include <memory>

namespace chord {
namespace {

struct Count {
  v1::NodeReport report;
  std::function<void(v1::NodeReport)> done;
  int outstanding = 0;
};

void CountArc(Store& store, const std::shared_ptr<Count>& count, const Arc& whole, bool led) {
  const Arc arc = whole.Intersect(Arc::UserKeys());
  if (arc.empty()) return;
  ++count->outstanding;
  store.Summarize(arc, [&store, count, end = arc.end, led](const Summary& summary) {
    v1::NodeReport& report = count->report;
    report.set_keys(report.keys() + (led ? summary.live : 0));
    report.set_replica_keys(report.replica_keys() + summary.live);
    report.set_tombstones(report.tombstones() + summary.tombstones);
    CountArc(store, count, {summary.end, end}, led);
    if (--count->outstanding == 0) count->done(std::move(report));
  });
}

}  // namespace

v1::GetRingResponse DescribeRing(const v1::RingSettings& settings, const RoutingState& ring) {
  v1::GetRingResponse response;
  *response.mutable_settings() = settings;
  response.set_node_id(Raw(ring.self()));
  for (const auto& [id, node] : ring.directory.nodes()) {
    v1::Member& member = *response.add_members();
    *member.mutable_node() = *node;
    if (ring.HealthOf(id) == Health::kDown) {
      member.set_state(ring.liveness.IsDead(id) ? v1::Member::DEAD : v1::Member::DOWN);
    }
  }
  return response;
}

void ReportArcs(const Replicator& replicator, v1::NodeReport& report) {
  for (size_t i = 0; i < replicator.fragments().size(); ++i) {
    const Fragment& fragment = replicator.fragments()[i];
    if (fragment.leader() != nullptr) {
      v1::NodeReport::LedArc& arc = *report.add_led();
      arc.set_begin(fragment.arc.begin);
      arc.set_end(fragment.arc.end);
      for (const NodeId voter : fragment.view.voters) {
        arc.add_voters(Raw(voter));
        if (!fragment.CaughtUp(fragment.leader()->Of(voter))) arc.add_behind(Raw(voter));
      }
      arc.set_synced(fragment.Synced());
    } else if (replicator.Holds(fragment)) {
      const Follower* follower = fragment.follower();
      if (follower == nullptr || follower->leader == NodeId::kNone) {
        report.set_unsettled_arcs(report.unsettled_arcs() + 1);
      } else {
        v1::NodeReport::HeldArc& arc = *report.add_followed();
        arc.set_begin(fragment.arc.begin);
        arc.set_end(fragment.arc.end);
      }
    }
  }
}

void CountKeys(Store& store, v1::NodeReport report, std::function<void(v1::NodeReport)> done) {
  const auto count = std::make_shared<Count>(Count{std::move(report), std::move(done)});
  Position counted(kSystemSpace);
  for (const v1::NodeReport::LedArc& arc : count->report.led()) {
    CountArc(store, count, {counted, arc.begin()}, false);
    CountArc(store, count, {arc.begin(), arc.end()}, true);
    counted = arc.end();
  }
  CountArc(store, count, {counted, Position(kLocalSpace)}, false);
}

}  // namespace chord
