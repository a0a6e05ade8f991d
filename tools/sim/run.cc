#include "tools/sim/run.h"

#include "fmt/core.h"
#include "tools/sim/convergence.h"
#include "tools/sim/disaster.h"
#include "tools/sim/incrementers.h"
#include "tools/sim/invariants.h"
#include "tools/sim/nemesis.h"
#include "tools/sim/watchers.h"
#include "tools/sim/workload.h"

namespace chord::sim {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;

template <typename T>
T OneOf(Random& random, std::initializer_list<T> choices) {
  return choices.begin()[random.Below(choices.size())];
}

NodeOptions ChooseNodeOptions(Random& random) {
  NodeOptions options;
  options.tokens.count = OneOf(random, {1U, 1U, 2U, 4U});
  options.routing = {.successors = OneOf<size_t>(random, {1, 3, 8}),
                     .route_cache = OneOf<size_t>(random, {0, 2, 4096, 4096}),
                     .stabilize_every = random.Between(milliseconds(100), milliseconds(500)),
                     .peer_timeout = random.Between(milliseconds(80), milliseconds(500)),
                     .repair_after = random.Between(milliseconds(50), milliseconds(1500))};
  ReplicationOptions& replication = options.replication;
  replication.election_timeout = random.Between(milliseconds(30), milliseconds(300));
  replication.purge_every = random.Between(milliseconds(1), milliseconds(500));
  if (random.Chance(0.3)) replication.window_bytes = 100 + random.Below(500);
  if (random.Chance(0.4)) replication.missed_bytes = random.Below(2000);
  if (random.Chance(0.6)) replication.sync_page.records = 1 + random.Below(10);
  if (random.Chance(0.3)) replication.concurrent_syncs = 1;
  if (random.Chance(0.3)) replication.fewest_in_crowd = 1;
  if (random.Chance(0.3)) replication.listed_tombstones = random.Below(4);
  if (random.Chance(0.5)) replication.dropped_fragments = random.Below(4);
  if (random.Chance(0.1)) replication.stamps_per_term = 100;
  if (random.Chance(0.5)) options.fewest_hot_requests = 1;
  options.vnodes = options.tokens.count;
  return options;
}

WorkloadOptions ChooseWorkload(Random& random) {
  return {.clients = static_cast<int>(1 + random.Below(6)),
          .keys = OneOf<size_t>(random, {2, 8, 30, 100}),
          .mix = {.reads = 0.2 + 0.5 * random.Fraction(), .deletes = 0.3 * random.Fraction()},
          .scans = OneOf(random, {0.0, 0.03, 0.1}),
          .deadlines = OneOf(random, {0.0, 0.1, 0.5}),
          .longest_think = milliseconds(OneOf(random, {10, 30, 100})),
          .timeout = milliseconds(OneOf(random, {50, 200, 1000}))};
}

void FormRing(Cluster& cluster, Nemesis& nemesis, size_t nodes, const v1::InitRequest& init) {
  Machine& founder = nemesis.AddMachine();
  founder.Start();
  founder.Later({}, [&] { founder.node()->Init(init, [](const auto&) {}); });
  if (!cluster.scheduler.RunUntil(seconds(5), [&] { return founder.member() != nullptr; })) {
    return cluster.Fail("the ring wasn't founded");
  }
  while (cluster.machines.size() < nodes) {
    Machine& joiner = nemesis.AddMachine();
    joiner.options.join = {founder.options.address};
    joiner.Start();
  }
}

}  // namespace

RunResult RunSeed(uint64_t seed, std::ostream* trace, bool trace_packets) {
  Cluster cluster(Random::Mix(seed));
  cluster.trace = trace;
  cluster.trace_packets = trace_packets;
  Random& random = cluster.random;
  cluster.network.behaviour.longest_delay = Duration(200 << random.Below(6));

  v1::InitRequest init;
  init.mutable_settings()->set_bits(OneOf(random, {8, 16, 64, 64}));
  init.mutable_settings()->set_replicas(OneOf(random, {1, 2, 3, 3, 3, 3, 3, 3, 5}));
  init.mutable_settings()->set_partitioner(
      OneOf(random, {"hash", "hash", "hash", "slots", "buckets:12", "ordered"}));
  cluster.partitioner = Partitioner(init.settings());
  const size_t nodes = OneOf<size_t>(random, {1, 2, 3, 3, 4, 4, 5, 5, 6, 9});
  const NodeOptions options = ChooseNodeOptions(random);
  const WorkloadOptions load = ChooseWorkload(random);
  const Duration pace = milliseconds(OneOf(random, {100, 300, 800}));
  cluster.Trace(fmt::format(
      "seed {}: {} nodes of up to {} tokens, {} bits, {}, {} replicas, route cache {}, repair "
      "after {} "
      "ms; {} clients on {} keys",
      seed, nodes, options.tokens.count, init.settings().bits(), init.settings().partitioner(),
      init.settings().replicas(), options.routing.route_cache, Millis(options.routing.repair_after),
      load.clients, load.keys));

  Invariants invariants(cluster);
  Workload workload(cluster, load);
  Incrementers incrementers(cluster, workload.calls(), load);
  Watchers watchers(cluster, workload.calls(), load);
  Nemesis nemesis(cluster, options, init.settings().replicas(), pace);
  invariants.on_view_change = [&](Machine& machine) { nemesis.Ambush(machine); };
  const auto run_for = [&](Duration duration) {
    cluster.scheduler.RunUntil(duration, [&] { return cluster.failed(); });
  };

  FormRing(cluster, nemesis, nodes, init);
  workload.Start();
  if (random.Chance(0.4)) incrementers.Start();
  if (random.Chance(0.4)) watchers.Start();
  run_for(random.Between({}, milliseconds(500)));
  nemesis.Start();
  run_for(random.Between(seconds(2), seconds(10)));
  nemesis.Heal();
  run_for(milliseconds(300));
  incrementers.Stop();
  workload.Stop();
  if (Converge(cluster, seconds(90))) {
    workload.ReadAll();
    incrementers.Check();
    watchers.Check();
    if (random.Chance(0.2)) workload.CountAndClear();
  }
  workload.Check();
  if (!cluster.failed() && random.Chance(0.2)) {
    invariants.ExcuseLosses();
    StageDisaster(cluster, nemesis);
  }

  cluster.trace = nullptr;
  for (Machine& machine : cluster.machines) machine.Crash();  // Which collects its counters.
  return {cluster.failure(), std::move(cluster.counters)};
}

}  // namespace chord::sim
