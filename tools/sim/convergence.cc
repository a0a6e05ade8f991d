#include "tools/sim/convergence.h"

#include "fmt/core.h"
#include "node/ring/ring_status.h"
#include "tools/sim/invariants.h"

namespace chord::sim {
namespace {

class IdealRing {
 public:
  IdealRing(const v1::GetRingResponse& ring, const std::vector<Machine*>& machines)
      : settings_(ring.settings()),
        partitioner_(ring.settings(), ring.layout()),
        nodes_(machines.size()) {
    for (Machine* machine : machines) {
      for (const Id token : machine->member()->router().directory().self().tokens()) {
        holders_[token] = machine;
      }
    }
  }

  size_t tokens() const { return holders_.size(); }

  Id Successor(Id id) const {
    const auto next = holders_.lower_bound(id & SpaceOf(settings_).max());
    return (next == holders_.end() ? holders_.begin() : next)->first;
  }

  // The tokens from `id` on, as far as it takes to meet `count` machines other than `skip`.
  std::vector<Id> Reach(Id id, size_t count, const Machine* skip,
                        std::vector<Machine*>& met) const {
    count = std::min(count, nodes_ - (skip != nullptr ? 1 : 0));
    std::vector<Id> tokens;
    do {
      tokens.push_back(Successor(tokens.empty() ? id : tokens.back() + 1));
      Machine* holder = holders_.at(tokens.back());
      if (holder != skip && !absl::c_linear_search(met, holder)) met.push_back(holder);
    } while (met.size() < count);
    return tokens;
  }

  std::vector<Machine*> VotersAt(PositionView position) const {
    std::vector<Machine*> clockwise;
    Reach(partitioner_.IdAt(position), nodes_, nullptr, clockwise);
    // First one from each zone, then a second from each, and so on.
    std::map<std::string, size_t> seen;
    std::vector<std::pair<size_t, size_t>> ranks;
    for (Machine* machine : clockwise) {
      const std::string& zone = machine->member()->router().directory().self().zone();
      ranks.emplace_back(zone.empty() ? 0 : seen[zone]++, ranks.size());
    }
    absl::c_sort(ranks);
    ranks.resize(std::min<size_t>(ranks.size(), settings_.replicas()));
    std::vector<Machine*> voters;
    voters.reserve(ranks.size());
    for (const auto& [rank, index] : ranks) voters.push_back(clockwise[index]);
    return voters;
  }

 private:
  v1::RingSettings settings_;
  Partitioner partitioner_;
  size_t nodes_;
  std::map<Id, Machine*> holders_;
};

std::string CheckRouting(const IdealRing& ideal, Machine& machine) {
  const v1::GetFingersResponse state = machine.member()->Fingers();
  for (const auto& vnode : state.vnodes()) {
    const auto wrong = [&](std::string_view what) {
      return fmt::format("m{}'s token {} has a wrong {}", machine.index(), vnode.token(), what);
    };
    if (ideal.Successor(vnode.predecessor()) != vnode.predecessor() ||
        ideal.Successor(vnode.predecessor() + 1) != vnode.token()) {
      return wrong("predecessor");
    }
    std::vector<Machine*> met;
    const size_t length = machine.member()->router().state().options.successors;
    if (!absl::c_equal(ideal.Reach(vnode.token() + 1, length, &machine, met), vnode.successors())) {
      return wrong("successor list");
    }
    for (int bit = 0; bit < vnode.fingers_size(); ++bit) {
      if (vnode.fingers(bit).token() != ideal.Successor(vnode.token() + (Id{1} << bit))) {
        return wrong("finger");
      }
    }
  }
  return "";
}

std::string CheckRecords(const IdealRing& ideal, Machine& machine, UnixMs now) {
  for (const Record& record : machine.store().records()) {
    if (record.position() >= kLocalSpace) break;
    const auto wrong = [&](std::string_view what) {
      return fmt::format("m{}'s record at {} {}", machine.index(), Describe(record.position()),
                         what);
    };
    if (!record.live()) return wrong("is a tombstone");
    if (record.expires_at() < now) return wrong("has expired");
    const std::vector<Machine*> voters = ideal.VotersAt(record.position());
    if (!absl::c_linear_search(voters, &machine)) return wrong("doesn't belong there");
    for (const Machine* voter : voters) {
      const auto copy = voter->store().records().find(record);
      if (copy == voter->store().records().end() || copy->encoded() != record.encoded()) {
        return wrong(fmt::format("is not the same on m{}", voter->index()));
      }
    }
  }
  return "";
}

std::string CheckFragments(const Cluster& cluster, const IdealRing& ideal, Machine& machine) {
  const IntervalMap<Fragment>& fragments = machine.member()->replicator().fragments();
  size_t held = 0;
  for (size_t i = 0; i < fragments.size(); ++i) {
    const Fragment& fragment = fragments[i];
    const std::vector<Machine*> voters = ideal.VotersAt(fragment.arc.begin);
    NodeList wanted;
    for (const Machine* voter : voters) wanted.push_back(voter->id());
    const bool named = fragment.view.Names(machine.id());
    held += named ? 1 : 0;
    if (named != Contains(wanted, machine.id()) ||
        (named && !absl::c_is_permutation(wanted, fragment.view.voters)) ||
        (fragment.leader() != nullptr) != (voters[0] == &machine)) {
      return fmt::format("m{} has {}", machine.index(), Describe(cluster, fragment));
    }
  }
  // One for each token, two for each shard, and one more for the cut at id 0. Between two of those,
  // or of the dropped ones that it remembers, there may be one that it knows nothing about.
  const size_t most_held = ideal.tokens() + 1 + 2 * machine.member()->Ring().layout().shards_size();
  if (held > most_held ||
      fragments.size() > 2 * (most_held + machine.options.replication.dropped_fragments) + 1) {
    return fmt::format("m{} has {} fragments, {} of them held, for {} tokens", machine.index(),
                       fragments.size(), held, ideal.tokens());
  }
  return "";
}

}  // namespace

std::string FindImperfection(Cluster& cluster) {
  std::vector<Machine*> machines;
  std::vector<v1::NodeReport> reports;
  std::set<Id> tokens;
  for (Machine& machine : cluster.machines) {
    if (!machine.running()) continue;
    if (machine.member() == nullptr) {
      return fmt::format("m{} isn't serving: {}", machine.index(), machine.node()->WhyNotServing());
    }
    if (machine.member()->router().directory().self().phase() != Descriptor::MEMBER) {
      return fmt::format("m{} is still leaving", machine.index());
    }
    for (const Id token : machine.member()->router().directory().self().tokens()) {
      if (!tokens.insert(token).second) return fmt::format("two nodes have token {}", token);
    }
    machines.push_back(&machine);
  }
  if (machines.empty()) return "no machine is running";

  const IdealRing ideal(machines[0]->member()->Ring(), machines);
  std::string flaw;
  for (Machine* machine : machines) {
    if (flaw.empty()) flaw = CheckFragments(cluster, ideal, *machine);
    if (flaw.empty()) flaw = CheckRecords(ideal, *machine, cluster.TrueTime());
    if (flaw.empty()) flaw = CheckRouting(ideal, *machine);
    if (!flaw.empty()) return flaw;
    reports.push_back(machine->member()->Report());
  }
  const RingStatus status = Assess(reports);
  return status.healthy() ? "" : "status says: " + status.problems[0];
}

bool Converge(Cluster& cluster, Duration limit) {
  constexpr std::chrono::milliseconds kCheckEvery{200};
  const Time deadline = cluster.scheduler.now() + limit;
  while (!cluster.failed()) {
    const std::string flaw = FindImperfection(cluster);
    if (flaw.empty()) return true;
    if (cluster.scheduler.now() >= deadline) cluster.Fail("the ring didn't converge: " + flaw);
    cluster.scheduler.RunUntil(kCheckEvery, [&] { return cluster.failed(); });
  }
  return false;
}

}  // namespace chord::sim
