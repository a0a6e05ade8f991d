#include "node/ring/ring_status.h"

#include <map>
#include <set>

#include "fmt/core.h"
#include "node/ring/ring_map.h"
#include "node/ring/shares.h"

namespace chord {
namespace {

NodeId ReporterOf(const v1::NodeReport& report) { return NodeId{report.ring().node_id()}; }

void CheckNodes(const RingMap& ring, const std::map<std::string, std::string>& disk_problems,
                bool all_arcs_led, std::vector<std::string>& problems) {
  for (const auto& [id, member] : ring.members()) {
    const std::string name = NameOf(member.node());
    if (const auto disk = disk_problems.find(member.node().address());
        disk != disk_problems.end()) {
      problems.push_back(name + " doesn't serve: " + disk->second);
    } else if (member.state() == v1::Member::DOWN && !all_arcs_led) {
      problems.push_back(name + " is down; restart it");
    } else if (member.state() == v1::Member::DOWN) {
      problems.push_back(
          fmt::format("{} is down; restart it or, if it is gone for good, run `chord remove {}`. "
                      "Its replicas are rebuilt elsewhere once --repair-after has passed",
                      name, Hex(id)));
    } else if (member.state() == v1::Member::UP && member.node().phase() == Descriptor::LEAVING) {
      problems.push_back(name + " is leaving");
    } else if (member.state() == v1::Member::UP && member.node().stopping()) {
      problems.push_back(name + " is stopping");
    }
  }
}

// Whether the node's predecessors, successor lists and fingers are those of the true ring.
bool RoutesTruly(const RingMap& ring, const v1::NodeReport& report) {
  const auto& known = report.ring().members();
  size_t agreed = 0;
  size_t mistaken = 0;
  for (const v1::Member& member : known) {
    if (member.state() != v1::Member::UP || member.node().phase() == Descriptor::LEFT) continue;
    ++(ring.IsUp(IdOf(member.node())) ? agreed : mistaken);
  }
  const bool knows_all =
      agreed == static_cast<size_t>(
                    absl::c_count_if(ring.members(), [&](auto& m) { return ring.IsUp(m.first); }));
  if (!report.peers_contacted() || (report.caches_whole_ring() && !knows_all)) return false;
  if (knows_all && mistaken == 0) return true;

  const auto peers_in = [&](const RingMap& map) {
    return map.table().RoutingPeers(ring.members().at(ReporterOf(report)).node(),
                                    report.successors(), [&](NodeId n) { return map.IsUp(n); });
  };
  return peers_in(ring) == peers_in(RingMap(ring.settings(), {}, {known.begin(), known.end()}));
}

struct ArcCounts {
  size_t leaderless = 0;
  size_t short_of_copies = 0;
  size_t moving = 0;
  size_t leftover = 0;
  std::set<NodeId> strangers;        // Voters that no node can describe.
  std::map<NodeId, size_t> needing;  // Arcs that have no majority without that node.
};

// Only voters that are staying, and have every key, can stand in for another.
void CountNeeds(const RingMap& ring, const v1::NodeReport::LedArc& arc, ArcCounts& counts) {
  const auto able = [&](uint64_t voter) {
    return ring.IsUp(NodeId{voter}) && !ring.members().at(NodeId{voter}).node().stopping() &&
           !absl::c_linear_search(arc.behind(), voter);
  };
  const ptrdiff_t able_voters = absl::c_count_if(arc.voters(), able);
  for (const uint64_t voter : arc.voters()) {
    if (2 * (able_voters - (able(voter) ? 1 : 0)) <= arc.voters_size())
      ++counts.needing[NodeId{voter}];
  }
}

std::string WhyNeeded(NodeId node, const ArcCounts& counts) {
  if (counts.leaderless > 0) return "some arcs have no leader, and may need it to elect one";
  const auto needing = counts.needing.find(node);
  if (needing == counts.needing.end()) return "";
  return fmt::format("without it, {} arc(s) have no majority of replicas that are up and caught up",
                     needing->second);
}

// A quorum of the arc's voters must be left.
void LimitTolerance(const RingMap& ring, const NodeList& voters, RingStatus::Tolerance& tolerance) {
  std::map<ZoneId, size_t> up_in_zone;
  size_t up = 0;
  for (const NodeId voter : voters) {
    if (!ring.IsUp(voter)) continue;
    ++up_in_zone[ZoneOf(ring.members().at(voter).node())];
    ++up;
  }
  tolerance.exceeded = tolerance.exceeded || up <= voters.size() / 2;
  size_t spare = up - std::min(up, voters.size() / 2 + 1);
  tolerance.nodes = std::min(tolerance.nodes, spare);
  if (!tolerance.zones) return;
  std::multiset<size_t, std::greater<>> sizes;
  for (const auto& [zone, size] : up_in_zone) sizes.insert(size);
  size_t zones = 0;
  for (auto size = sizes.begin(); size != sizes.end() && *size <= spare; ++size, ++zones)
    spare -= *size;
  tolerance.zones = std::min(*tolerance.zones, zones);
}

void CountArcs(const RingMap& ring, const v1::NodeReport& report, ArcCounts& counts,
               RingStatus& status) {
  for (const v1::NodeReport::LedArc& arc : report.led()) {
    NodeList voters;
    for (const uint64_t voter : arc.voters()) voters.push_back(NodeId{voter});
    absl::c_copy_if(voters, std::inserter(counts.strangers, counts.strangers.end()),
                    [&](NodeId voter) {
                      return !ring.members().contains(voter) &&
                             absl::c_none_of(report.ring().members(),
                                             [&](auto& m) { return IdOf(m.node()) == voter; });
                    });
    LimitTolerance(ring, voters, status.tolerance);
    CountNeeds(ring, arc, counts);
    bool in_place = arc.synced();
    ring.ForEachStretch({arc.begin(), arc.end()}, [&](const Arc&, const NodeList& wanted) {
      in_place =
          in_place && wanted[0] == ReporterOf(report) && absl::c_is_permutation(wanted, voters);
    });
    status.handover.arcs_left += in_place ? 0 : 1;
    if (!absl::c_all_of(voters, [&](NodeId voter) { return ring.IsUp(voter); })) {
      ++counts.short_of_copies;
    } else if (!in_place) {
      ++counts.moving;
    }
  }
  counts.leftover += report.unsettled_arcs();
  for (const v1::NodeReport::HeldArc& arc : report.followed()) {
    bool belongs = true;
    ring.ForEachStretch({arc.begin(), arc.end()}, [&](const Arc&, const NodeList& wanted) {
      belongs = belongs && Contains(wanted, ReporterOf(report));
    });
    counts.leftover += belongs ? 0 : 1;
  }
}

ArcCounts CheckArcs(const RingMap& ring, const std::vector<v1::NodeReport>& reports,
                    RingStatus& status) {
  std::vector<std::string>& problems = status.problems;
  status.tolerance.nodes = SIZE_MAX;
  if (absl::c_any_of(ring.members(), [](const auto& m) { return !m.second.node().zone().empty(); }))
    status.tolerance.zones = SIZE_MAX;
  ArcCounts counts;
  std::multimap<Position, Position> led;
  for (const v1::NodeReport& report : reports) {
    CountArcs(ring, report, counts, status);
    for (const v1::NodeReport::LedArc& arc : report.led()) led.emplace(arc.begin(), arc.end());
  }
  led.emplace(kLocalSpace, kLocalSpace);
  Position covered(kSystemSpace);
  for (const auto& [begin, end] : led) {
    counts.leaderless += begin > covered ? 1 : 0;
    counts.moving += begin < covered ? 1 : 0;
    covered = std::max(covered, end);
  }
  if (counts.leaderless > 0) LimitTolerance(ring, {}, status.tolerance);
  for (const NodeId node : counts.strangers) {
    problems.push_back(
        fmt::format("node {0} has replicas, but its address is unknown; restart it or, if it is "
                    "gone for good, run `chord remove {0}`",
                    Hex(node)));
  }
  const auto note = [&](size_t count, std::string_view what) {
    if (count > 0) problems.push_back(fmt::format("{} arc(s) {}", count, what));
  };
  note(counts.leaderless,
       "have no leader; their keys are unavailable until most of their replicas are up. Restart "
       "the nodes that are down or, if they are gone for good, run `chord recover`");
  note(counts.short_of_copies,
       "have a replica on a node that isn't up" +
           std::string(
               absl::c_count_if(ring.members(), [&](auto& m) { return ring.IsUp(m.first); }) <
                       ring.settings().replicas()
                   ? "; too few nodes are up to rebuild it, so bring that one back or add another"
                   : ""));
  note(counts.moving, status.layout.handover_paused()
                          ? "are to be moved, but handover is paused; run `chord handover resume`"
                          : "are being synced or moved");
  note(counts.leftover, "have a copy that is waiting for its leader, or to be deleted");
  if (ring.members().size() < ring.settings().replicas()) {
    status.warnings.push_back(
        fmt::format("keys have {} of their {} copies, since the ring has too few nodes; add more",
                    ring.members().size(), ring.settings().replicas()));
  }
  return counts;
}

void CheckLayout(const RingMap& ring, const std::vector<v1::NodeReport>& reports,
                 RingStatus& status) {
  size_t behind = 0;
  for (const v1::NodeReport& report : reports) {
    behind += report.layout_pending() || report.ring().layout().version() < status.layout.version()
                  ? 1
                  : 0;
    if (report.has_ranges_settled_ms_ago())
      status.ranges_settled_ago.emplace(report.ranges_settled_ms_ago());
    status.handover.bytes_copied += report.handover_bytes();
  }
  if (behind > 0)
    status.problems.push_back(
        fmt::format("{} node(s) have yet to read the ring's latest layout", behind));
  if (ring.partitioner().ordered() && !status.ranges_settled_ago)
    status.problems.emplace_back("ranges are being split, merged or assigned");
  if (status.layout.handover_paused())
    status.warnings.emplace_back("handover is paused, so lost replicas aren't rebuilt either");
}

std::vector<v1::HotKey> HottestKeys(const std::vector<v1::NodeReport>& reports) {
  constexpr size_t kMostNamed = 10;
  std::map<std::string, v1::HotKey> by_key;
  for (const v1::NodeReport& report : reports) {
    for (const v1::HotKey& hot : report.hot_keys()) {
      v1::HotKey& total = by_key[hot.key()];
      total.set_key(hot.key());
      total.set_requests_per_second(total.requests_per_second() + hot.requests_per_second());
    }
  }
  std::vector<v1::HotKey> keys;
  keys.reserve(by_key.size());
  for (auto& [key, hot] : by_key) keys.push_back(std::move(hot));
  absl::c_stable_sort(
      keys, [](auto& a, auto& b) { return a.requests_per_second() > b.requests_per_second(); });
  keys.resize(std::min(keys.size(), kMostNamed));
  return keys;
}

}  // namespace

std::vector<v1::Member> RingStatus::Members() const {
  std::vector<v1::Member> members;
  members.reserve(nodes.size());
  for (const Node& node : nodes) members.push_back(node.member);
  return members;
}

size_t RingStatus::NodesUp() const {
  return absl::c_count_if(nodes, [](const Node& n) { return n.member.state() == v1::Member::UP; });
}

std::vector<v1::Member> MembersOf(const std::vector<v1::NodeReport>& reports) {
  std::map<NodeId, v1::Member> members;
  for (const v1::NodeReport& report : reports) {
    for (const v1::Member& seen : report.ring().members()) {
      v1::Member& member = members[IdOf(seen.node())];
      if (seen.node().version() > member.node().version()) *member.mutable_node() = seen.node();
      member.set_state(std::max({member.state(), seen.state(), v1::Member::DOWN}));
    }
  }
  for (const v1::NodeReport& report : reports)
    members[ReporterOf(report)].set_state(v1::Member::UP);
  std::vector<v1::Member> list;
  list.reserve(members.size());
  for (auto& [id, member] : members) list.push_back(std::move(member));
  return list;
}

const v1::Layout& NewestLayout(const std::vector<v1::NodeReport>& reports) {
  return absl::c_max_element(reports,
                             [](const auto& a, const auto& b) {
                               return a.ring().layout().version() < b.ring().layout().version();
                             })
      ->ring()
      .layout();
}

RingStatus Assess(const std::vector<v1::NodeReport>& reports,
                  const std::map<std::string, std::string>& disk_problems_by_address) {
  RingStatus status{.settings = reports.front().ring().settings(), .layout = NewestLayout(reports)};
  const RingMap ring(status.settings, status.layout, MembersOf(reports));
  const ArcCounts counts = CheckArcs(ring, reports, status);
  std::vector<std::string> of_nodes;
  CheckNodes(ring, disk_problems_by_address, counts.leaderless == 0, of_nodes);
  status.problems.insert(status.problems.begin(), of_nodes.begin(), of_nodes.end());
  CheckLayout(ring, reports, status);
  status.hot_keys = HottestKeys(reports);

  std::map<NodeId, const v1::NodeReport*> by_node;
  for (const v1::NodeReport& report : reports) by_node[ReporterOf(report)] = &report;
  size_t unstable = 0;
  for (const auto& [id, member] : ring.members()) {
    RingStatus::Node& node = status.nodes.emplace_back(RingStatus::Node{.member = member});
    if (!ring.IsUp(id)) continue;
    const v1::NodeReport& report = *by_node[id];
    node.needed_because = WhyNeeded(id, counts);
    node.keys = report.keys();
    node.replica_keys = report.replica_keys();
    node.tombstones = report.tombstones();
    node.clock_skew_ms = report.clock_skew_ms();
    if (report.clock_disputed() || node.clock_skew_ms != 0) {
      status.warnings.push_back(fmt::format(
          "the clock of {} {}; set it by NTP", NameOf(member.node()),
          report.clock_disputed()
              ? "disagrees with its peers', so keys may expire late"
              : fmt::format("is off by {:+.1f} s, and is ignored", node.clock_skew_ms / 1000.0)));
    }
    unstable += RoutesTruly(ring, report) ? 0 : 1;
  }
  if (unstable > 0) {
    status.problems.push_back(fmt::format("the routing of {} node(s) is not yet stable", unstable));
  }
  absl::c_stable_sort(status.nodes, [](const auto& a, const auto& b) {
    return a.member.node().address() < b.member.node().address();
  });
  return status;
}

}  // namespace chord
