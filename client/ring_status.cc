#include "client/ring_status.h"

#include <map>

#include "client/ring_map.h"
#include "fmt/core.h"

namespace chord {
namespace {

NodeId ReporterOf(const v1::NodeReport& report) { return NodeId{report.ring().node_id()}; }

void CheckNodes(const RingMap& ring, std::vector<std::string>& problems) {
  for (const auto& [id, member] : ring.members()) {
    const std::string name = NameOf(member.node());
    if (member.state() == v1::Member::DOWN) {
      problems.push_back(name +
                         " is down; restart it, or its replicas are rebuilt elsewhere once "
                         "--repair-after has passed");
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
  return peers_in(ring) == peers_in(RingMap(ring.settings(), {known.begin(), known.end()}));
}

// Calls `visit` with the wanted voters of each stretch of the arc.
template <typename Visit>
void ForEachStretch(const RingMap& ring, Position begin, const Position& end, Visit visit) {
  while (begin < end) {
    const std::vector<Token> wanted = ring.WantedVoters(ring.partitioner().IdAt(begin));
    if (wanted.empty()) return;
    NodeList nodes;
    for (const Token& token : wanted) nodes.push_back(token.node);
    visit(nodes);
    begin = ring.partitioner().EndOfOwner(begin, wanted.front().id);
  }
}

struct ArcCounts {
  size_t leaderless = 0;
  size_t short_of_copies = 0;
  size_t moving = 0;
  size_t leftover = 0;
};

void CountArcs(const RingMap& ring, const v1::NodeReport& report, ArcCounts& counts) {
  for (const v1::NodeReport::LedArc& arc : report.led()) {
    NodeList voters;
    for (const uint64_t voter : arc.voters()) voters.push_back(NodeId{voter});
    bool in_place = arc.synced();
    ForEachStretch(ring, arc.begin(), arc.end(), [&](const NodeList& wanted) {
      in_place =
          in_place && wanted[0] == ReporterOf(report) && absl::c_is_permutation(wanted, voters);
    });
    if (!absl::c_all_of(voters, [&](NodeId voter) { return ring.IsUp(voter); })) {
      ++counts.short_of_copies;
    } else if (!in_place) {
      ++counts.moving;
    }
  }
  counts.leftover += report.unsettled_arcs();
  for (const v1::NodeReport::HeldArc& arc : report.followed()) {
    bool belongs = true;
    ForEachStretch(ring, arc.begin(), arc.end(), [&](const NodeList& wanted) {
      belongs = belongs && Contains(wanted, ReporterOf(report));
    });
    counts.leftover += belongs ? 0 : 1;
  }
}

void CheckArcs(const RingMap& ring, const std::vector<v1::NodeReport>& reports,
               std::vector<std::string>& problems) {
  ArcCounts counts;
  std::multimap<Position, Position> led;
  for (const v1::NodeReport& report : reports) {
    CountArcs(ring, report, counts);
    for (const v1::NodeReport::LedArc& arc : report.led()) led.emplace(arc.begin(), arc.end());
  }
  led.emplace(kLocalSpace, kLocalSpace);
  Position covered(kSystemSpace);
  for (const auto& [begin, end] : led) {
    counts.leaderless += begin > covered ? 1 : 0;
    counts.moving += begin < covered ? 1 : 0;
    covered = std::max(covered, end);
  }
  const auto note = [&](size_t count, std::string_view what) {
    if (count > 0) problems.push_back(fmt::format("{} arc(s) {}", count, what));
  };
  note(counts.leaderless, "have no leader; their keys are unavailable until most replicas are up");
  note(counts.short_of_copies, "have a replica on a node that isn't up");
  note(counts.moving, "are being synced or moved");
  note(counts.leftover, "have a copy that is waiting for its leader, or to be deleted");
}

}  // namespace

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

RingStatus Assess(const std::vector<v1::NodeReport>& reports) {
  RingStatus status{.settings = reports.front().ring().settings()};
  const RingMap ring(status.settings, MembersOf(reports));
  CheckNodes(ring, status.problems);
  CheckArcs(ring, reports, status.problems);

  std::map<NodeId, const v1::NodeReport*> by_node;
  for (const v1::NodeReport& report : reports) by_node[ReporterOf(report)] = &report;
  size_t unstable = 0;
  for (const auto& [id, member] : ring.members()) {
    RingStatus::Node& node = status.nodes.emplace_back(RingStatus::Node{.member = member});
    if (!ring.IsUp(id)) continue;
    const v1::NodeReport& report = *by_node[id];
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
