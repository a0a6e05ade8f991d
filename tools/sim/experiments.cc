#include "tools/sim/experiments.h"

#include <cmath>

#include "node/ring/partitioner.h"
#include "node/ring/tokens.h"
#include "tools/sim/router_net.h"

namespace chord::sim {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;

RoutingOptions RoutingFor(const ExperimentOptions& options) {
  RoutingOptions routing{.successors = options.successors, .peer_timeout = milliseconds(500)};
  if (options.route != v1::BEST) routing.route_cache = 0;
  return routing;
}

double Ratio(size_t total, size_t count) {
  return std::round(1000 * static_cast<double>(total) /
                    static_cast<double>(std::max<size_t>(count, 1))) /
         1000;
}

size_t Percentile(std::vector<size_t> values, size_t percent) {
  if (values.empty()) return 0;
  absl::c_sort(values);
  return values[(values.size() - 1) * percent / 100];
}

struct Tally {
  std::vector<size_t> hops;
  size_t wrong = 0;
  size_t lookups = 0;

  void Start(RouterNet& net, v1::Route route) {
    const Id id = net.random.Next();
    net.Lookup(net.RandomMember(), id, route, [this, &net, id](const auto& found) {
      ++lookups;
      wrong += found.ok() && net.IsOwner(id, found->owner().token()) ? 0 : 1;
      if (found.ok()) hops.push_back(found->path_size() - 1);
    });
  }

  Figures Summary() const {
    return {{"lookups", lookups},
            {"wrong", wrong},
            {"mean_hops", Ratio(absl::c_accumulate(hops, size_t{0}), hops.size())},
            {"p99_hops", Percentile(hops, 99)}};
  }
};

// Returns the simulated seconds from the last join until the ring was ideal, if it got there.
std::optional<int> FormByJoins(RouterNet& net, size_t nodes) {
  constexpr seconds kPeriod{1};
  constexpr int kPatience = 600;
  net.Join(std::nullopt, kPeriod);
  for (size_t joined = 1; joined < nodes; ++joined) {
    net.scheduler.RunFor(milliseconds(50));
    net.Join(net.RandomMember(), kPeriod);
  }
  for (int waited = 0; waited < kPatience; ++waited) {
    if (net.IsIdeal()) return waited;
    net.scheduler.RunFor(seconds(1));
  }
  return std::nullopt;
}

// Calls `event` at random times, `rate` times a second on average, for as long as the net runs.
void Repeat(RouterNet& net, double rate, const std::function<void()>& event) {
  if (rate <= 0) return;
  const Duration gap(static_cast<int64_t>(-1e6 * std::log1p(-net.random.Fraction()) / rate));
  net.scheduler.After(gap, [&net, rate, event] {
    event();
    Repeat(net, rate, event);
  });
}

}  // namespace

Figures MeasureHops(const ExperimentOptions& options) {
  RouterNet net(RoutingFor(options), options.vnodes, options.seed);
  std::optional<int> settled_after;
  if (options.joins) {
    settled_after = FormByJoins(net, options.nodes);
  } else {
    net.Prebuild(options.nodes);
  }
  net.StopStabilizing();
  net.scheduler.RunFor(seconds(5));
  const auto failures = static_cast<size_t>(options.fail * static_cast<double>(options.nodes));
  for (size_t i = 0; i < failures; ++i) net.Kill(net.RandomMember());

  Tally tally;
  size_t timeouts = 0;
  for (size_t i = 1; i <= options.lookups; ++i) {
    net.dead_nodes_asked.clear();
    tally.Start(net, options.route);
    CHORD_CHECK(
        net.scheduler.RunUntil(std::chrono::hours(24 * 365), [&] { return tally.lookups == i; }));
    timeouts += net.dead_nodes_asked.size();
  }
  Figures figures = tally.Summary();
  figures["mean_timeouts"] = Ratio(timeouts, options.lookups);
  if (options.joins)
    figures["seconds_to_ideal"] = settled_after ? Figures(*settled_after) : Figures();
  return figures;
}

Figures MeasureChurn(const ExperimentOptions& options) {
  constexpr double kLookupsPerSecond = 5;
  constexpr seconds kWarmUp{300};
  RouterNet net(RoutingFor(options), options.vnodes, options.seed);
  const auto period = [&] { return net.random.Between(seconds(15), seconds(45)); };
  net.Prebuild(options.nodes);
  for (size_t node = 0; node < options.nodes; ++node) net.Stabilize(node, period());

  Repeat(net, options.churn_rate, [&] { net.Join(net.RandomMember(), period()); });
  Repeat(net, options.churn_rate, [&] {
    if (net.members() > 1) net.Leave(net.RandomMember());
  });
  net.scheduler.RunFor(kWarmUp);
  // A lookup whose own node leaves has nobody to answer to, and isn't counted.
  Tally tally;
  Repeat(net, kLookupsPerSecond, [&] { tally.Start(net, options.route); });
  net.scheduler.RunUntil(std::chrono::hours(24 * 365),
                         [&] { return tally.lookups >= options.lookups; });
  return tally.Summary();
}

Figures MeasureLoad(const ExperimentOptions& options) {
  const IdSpace space(IdSpace::kMaxBits);
  Random random(options.seed);
  TokenTable table(space);
  for (size_t node = 0; node < options.nodes; ++node) {
    Descriptor descriptor;
    descriptor.set_id(node);
    const std::vector<Id> tokens = HashedTokens(space, NodeId{random.Next()}, options.vnodes);
    descriptor.mutable_tokens()->Add(tokens.begin(), tokens.end());
    table.Add(descriptor);
  }
  std::vector<size_t> keys(options.nodes);
  for (size_t key = 0; key < options.keys; ++key) {
    const Id id = Partitioner(space).IdOfKey("key " + std::to_string(key));
    ++keys[Raw(table.Successor(id, [](NodeId) { return true; })->node)];
  }
  const auto to_mean = [&](size_t percent) {
    return Ratio(Percentile(keys, percent) * options.nodes, options.keys);
  };
  return {{"p1_to_mean", to_mean(1)}, {"p99_to_mean", to_mean(99)}, {"max_to_mean", to_mean(100)}};
}

// A few nodes stabilize and the rest only answer, so all messages are those few nodes' doing. In a
// whole ring, a node answers as many as it is answered.
Figures MeasureState(const ExperimentOptions& options) {
  constexpr size_t kSeconds = 20;
  const size_t sample = std::min<size_t>(options.nodes, options.vnodes > 8 ? 3 : 30);
  const RoutingOptions routing{.successors = options.successors, .route_cache = 0};
  RouterNet net(routing, options.vnodes, options.seed);
  net.Prebuild(options.nodes);
  for (size_t node = 0; node < sample; ++node) net.Stabilize(node, routing.stabilize_every);
  net.scheduler.RunFor(seconds(2));
  net.messages = net.message_bytes = 0;
  net.scheduler.RunFor(seconds(kSeconds));

  size_t peers = 0;
  size_t tokens = 0;
  for (size_t node = 0; node < sample; ++node) {
    peers += net.RouterOf(node).directory().table().node_count() - 1;
    tokens += net.RouterOf(node).directory().table().size();
  }
  return {{"peers_known", Ratio(peers, sample)},
          {"tokens_known", Ratio(tokens, sample)},
          {"messages_per_second", Ratio(net.messages, sample * kSeconds)},
          {"bytes_per_second", Ratio(net.message_bytes, sample * kSeconds)}};
}

}  // namespace chord::sim
