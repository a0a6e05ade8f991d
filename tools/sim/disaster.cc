#include "tools/sim/disaster.h"

#include "fmt/core.h"
#include "tools/sim/convergence.h"
#include "tools/sim/invariants.h"

namespace chord::sim {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;
using Machines = std::vector<Machine*>;

Machines Serving(Cluster& cluster) {
  Machines serving;
  for (Machine& machine : cluster.machines) {
    if (machine.member() != nullptr) serving.push_back(&machine);
  }
  return serving;
}

bool IsLeaving(Machine* machine) {
  return machine->member()->router().directory().self().phase() == Descriptor::LEAVING;
}

// Nothing has been written since the ring settled, so all of these are the latest.
std::map<Position, std::string> ValuesOfVoters(Cluster& cluster) {
  std::map<Position, std::string> values;
  for (Machine* machine : Serving(cluster)) {
    for (const Record& record : machine->store().records()) {
      if (record.position().starts_with(kUserSpace) && record.live() &&
          record.expires_at() == kNever &&
          machine->member()
              ->replicator()
              .fragments()
              .At(record.position())
              .view.HasVoter(machine->id()))
        values.emplace(record.position(), record.value());
    }
  }
  return values;
}

}  // namespace

absl::StatusOr<RecoveryPlan> Recover(Cluster& cluster, double reach) {
  const Machines survivors = Serving(cluster);
  std::vector<v1::NodeReport> reports;
  for (Machine* machine : survivors) reports.push_back(machine->member()->Report());
  using Answers = std::vector<v1::RecoverResponse>;
  const auto ask = [&](const std::vector<v1::RecoverRequest>& requests) -> absl::StatusOr<Answers> {
    const auto answers = std::make_shared<Answers>();
    for (size_t i = 0; i < requests.size(); ++i) {
      v1::RecoverRequest request = requests[i];
      if (!cluster.random.Chance(reach)) request.clear_revivals();
      survivors[i]->Later(cluster.random.Between({}, milliseconds(50)), [machine = survivors[i],
                                                                         answers, request] {
        machine->member()->Recover(request, [answers](absl::StatusOr<v1::RecoverResponse> answer) {
          if (answer.ok()) answers->push_back(*std::move(answer));
        });
      });
    }
    if (!cluster.scheduler.RunUntil(seconds(2), [&] { return answers->size() == requests.size(); }))
      return absl::UnavailableError("a survivor didn't answer");
    return *answers;
  };
  const absl::StatusOr<RecoveryPlan> plan = PlanRecovery(reports, ask);
  return plan.ok() ? CarryOut(reports, *plan, ask) : plan;
}

void StageDisaster(Cluster& cluster, Nemesis& nemesis) {
  Random& random = cluster.random;
  ++cluster.counters["disaster"];
  Machines doomed = Serving(cluster);
  Machine& spared = *doomed[random.Below(doomed.size())];
  const size_t replicas = spared.member()->Ring().settings().replicas();
  if (random.Chance(0.6)) {
    nemesis.Release(*doomed.emplace_back(&nemesis.AddMachine()));
    cluster.scheduler.RunFor(random.Between({}, milliseconds(10 << random.Below(6))));
  }
  const double share = random.Fraction();
  std::erase_if(doomed,
                [&](Machine* machine) { return machine == &spared || !random.Chance(share); });
  cluster.Trace(fmt::format("disaster: {} machine(s) are lost", doomed.size()));
  for (Machine* machine : doomed) nemesis.HoldDown(*machine);
  // Without a cache, the survivors may know none of each other, but for an up-to-date --join.
  if (spared.options.routing.route_cache < cluster.machines.size()) {
    for (Machine& machine : cluster.machines) machine.Crash();
  }
  cluster.scheduler.RunFor(seconds(3));

  const std::map<Position, std::string> kept = ValuesOfVoters(cluster);
  if (random.Chance(0.3)) Recover(cluster, 0.5).IgnoreError();
  absl::StatusOr<RecoveryPlan> plan = Recover(cluster, 1);
  // A joiner that gets in meanwhile makes it stop, and ask to be run again.
  if (!plan.ok()) {
    cluster.scheduler.RunFor(seconds(1));
    plan = Recover(cluster, 1);
  }
  if (!plan.ok()) return cluster.Fail("the recovery failed: " + plan.status().ToString());
  for (Machine* machine : doomed) {
    if (absl::c_any_of(plan->lost_nodes, [&](auto& node) { return IdOf(node) == machine->id(); }))
      nemesis.Release(*machine);
  }
  // A survivor that had begun to leave waits for new nodes.
  if (absl::c_any_of(Serving(cluster), IsLeaving)) {
    for (size_t i = 0; i < replicas; ++i) nemesis.Release(nemesis.AddMachine());
  }
  if (!Converge(cluster, seconds(90))) return;
  const std::map<Position, std::string> recovered = ValuesOfVoters(cluster);
  for (const auto& [position, value] : kept) {
    const auto found = recovered.find(position);
    if (found == recovered.end() || found->second != value)
      return cluster.Fail("the recovery lost a surviving voter's record at " + Describe(position));
  }
}

}  // namespace chord::sim
