#include "node/ring/recovery.h"

#include <map>
#include <optional>
#include <tuple>

#include "node/ring/ring_map.h"
#include "node/ring/ring_status.h"

namespace chord {
namespace {

// Lost nodes may have held elections that no survivor heard of, and revisions must never repeat.
constexpr uint32_t kTermsSkipped = 1024;

// A survivor whose own view names it.
struct Holder {
  bool votes = false;
  uint64_t stamp = 0;
  uint64_t node = 0;

  auto operator<=>(const Holder&) const = default;
};

// From one place where some survivor's state changes, to the next.
struct Stretch {
  const v1::ArcState* newest = nullptr;
  std::vector<Holder> holders;
  std::vector<uint64_t> forgetful;  // They dropped it long ago, and will promise nothing.
};
using Stretches = std::map<Position, Stretch>;

Stretches Overlay(const std::vector<v1::RecoverResponse>& stores) {
  Stretches stretches{{Position(kLocalSpace), {}}};
  for (const v1::RecoverResponse& store : stores) {
    for (const v1::ArcState& arc : store.arcs()) stretches[arc.begin()];
  }
  for (const v1::RecoverResponse& store : stores) {
    for (const v1::ArcState& arc : store.arcs()) {
      if (arc.term() == 0) continue;
      const bool votes = absl::c_linear_search(arc.voters(), store.node_id());
      const bool holds = votes || absl::c_linear_search(arc.learners(), store.node_id());
      for (auto at = stretches.find(arc.begin()); at != stretches.end() && at->first < arc.end();
           ++at) {
        auto& [newest, holders, forgetful] = at->second;
        if (arc.voters().empty()) forgetful.push_back(store.node_id());
        if (arc.stamp() > (newest == nullptr ? 0 : newest->stamp())) newest = &arc;
        if (holds) holders.push_back({votes, arc.stamp(), store.node_id()});
      }
    }
  }
  return stretches;
}

// Leaves the voters empty if no survivor has a copy. Returns nothing if the majority is there.
std::optional<RecoveryPlan::Revival> ChooseVoters(const Stretch& stretch,
                                                  const RingMap& survivors) {
  RecoveryPlan::Revival revival;
  if (stretch.newest == nullptr) return revival;
  v1::ArcState& state = revival.state;
  state.set_stamp(stretch.newest->stamp());
  // The answers are not simultaneous, so a voter's own may be from before it had the arc.
  for (const uint64_t voter : stretch.newest->voters()) {
    if (survivors.IsUp(NodeId{voter})) state.add_voters(voter);
  }
  const ptrdiff_t able = absl::c_count_if(state.voters(), [&](uint64_t voter) {
    return !absl::c_linear_search(stretch.forgetful, voter);
  });
  if (2 * able > stretch.newest->voters_size()) return std::nullopt;
  if (able < state.voters_size()) state.clear_voters();  // Even this view is outdated.
  if (!state.voters().empty()) {
    revival.source = RecoveryPlan::Source::kVoter;
  } else if (!stretch.holders.empty()) {
    // The latest whole copy, and the latest of any kind. Two voters keep each key's newer record.
    revival.source = RecoveryPlan::Source::kOldCopy;
    const uint64_t whole = absl::c_max_element(stretch.holders)->node;
    const uint64_t latest = absl::c_max_element(stretch.holders, [](auto& a, auto& b) {
                              return std::tie(a.stamp, a) < std::tie(b.stamp, b);
                            })->node;
    state.add_voters(whole);
    if (latest != whole) state.add_voters(latest);
  }
  return revival;
}

RecoveryPlan PlanFrom(const std::vector<v1::NodeReport>& reports,
                      const std::vector<v1::RecoverResponse>& stores) {
  RecoveryPlan plan{.settings = reports.front().ring().settings(), .layout = NewestLayout(reports)};
  std::map<uint64_t, Descriptor> lost;
  std::vector<v1::Member> survivors;
  for (const v1::Member& member : MembersOf(reports)) {
    if (member.state() == v1::Member::UP) {
      survivors.push_back(member);
    } else if (!HasLeft(member.node())) {
      lost[member.node().id()] = member.node();
    }
  }
  uint32_t term = 0;
  for (const v1::RecoverResponse& store : stores) {
    for (const v1::ArcState& arc : store.arcs()) term = std::max(term, arc.term() + kTermsSkipped);
  }

  const RingMap ring(plan.settings, plan.layout, survivors);
  const Stretches stretches = Overlay(stores);
  for (auto at = stretches.begin(); std::next(at) != stretches.end(); ++at) {
    if (const v1::ArcState* newest = at->second.newest) {
      for (const auto* nodes : {&newest->voters(), &newest->learners()}) {
        for (const uint64_t node : *nodes) {
          if (!ring.IsUp(NodeId{node})) lost[node].set_id(node);
        }
      }
    }
    std::optional<RecoveryPlan::Revival> revival = ChooseVoters(at->second, ring);
    if (!revival) continue;
    const auto add = [&](const Arc& arc) -> v1::ArcState& {
      v1::ArcState& state = plan.revivals.emplace_back(*revival).state;
      state.set_begin(arc.begin);
      state.set_end(arc.end);
      state.set_term(term);
      return state;
    };
    const Arc arc{at->first, std::next(at)->first};
    if (revival->source != RecoveryPlan::Source::kNothing) {
      add(arc);
    } else if (absl::c_any_of(survivors, [](auto& s) { return TakesArcs(s.node(), false); })) {
      ring.ForEachStretch(arc, [&](const Arc& part, const NodeList& wanted) {
        add(part).add_voters(Raw(wanted[0]));
      });
    } else {
      add(arc).add_voters(survivors.front().node().id());
    }
  }
  for (auto& [id, node] : lost) plan.lost_nodes.push_back(std::move(node));
  return plan;
}

bool SameRevivals(const RecoveryPlan& a, const RecoveryPlan& b) {
  return absl::c_equal(a.revivals, b.revivals, [](const auto& x, const auto& y) {
    return x.state.begin() == y.state.begin() && x.state.end() == y.state.end() &&
           absl::c_equal(x.state.voters(), y.state.voters());
  });
}

// Shuts out the plan's lost nodes and, if `revive`, goes on to its revivals.
absl::StatusOr<std::vector<v1::RecoverResponse>> Send(const std::vector<v1::NodeReport>& reports,
                                                      const RecoveryPlan& plan, bool revive,
                                                      AskSurvivors ask) {
  std::vector<v1::RecoverRequest> requests(reports.size());
  for (size_t i = 0; i < reports.size(); ++i) {
    v1::RecoverRequest& request = requests[i];
    request.set_node_id(reports[i].ring().node_id());
    *request.mutable_layout() = plan.layout;
    for (const Descriptor& node : plan.lost_nodes) request.add_lost_nodes(node.id());
    for (const RecoveryPlan::Revival& revival : plan.revivals) {
      if (revive && absl::c_linear_search(revival.state.voters(), request.node_id()))
        *request.add_revivals() = revival.state;
    }
  }
  return ask(requests);
}

}  // namespace

absl::StatusOr<RecoveryPlan> PlanRecovery(const std::vector<v1::NodeReport>& reports,
                                          AskSurvivors ask) {
  const auto stores = Send(reports, {}, false, ask);
  if (!stores.ok()) return stores.status();
  return PlanFrom(reports, *stores);
}

absl::StatusOr<RecoveryPlan> CarryOut(const std::vector<v1::NodeReport>& reports, RecoveryPlan plan,
                                      AskSurvivors ask) {
  constexpr int kMostLooks = 50;
  for (int look = 0; look < kMostLooks; ++look) {
    const auto stores = Send(reports, plan, false, ask);
    if (!stores.ok()) return stores.status();
    const RecoveryPlan earlier = std::exchange(plan, PlanFrom(reports, *stores));
    // It may be a node that has only just joined.
    if (!absl::c_includes(earlier.lost_nodes, plan.lost_nodes,
                          [](auto& a, auto& b) { return a.id() < b.id(); }))
      break;
    // An arc that is only moving can look lost once, since the answers are not simultaneous.
    if (look == 0 || !SameRevivals(earlier, plan)) continue;
    if (const auto done = Send(reports, plan, true, ask); !done.ok()) return done.status();
    return plan;
  }
  return absl::UnavailableError("the ring keeps changing");
}

}  // namespace chord
