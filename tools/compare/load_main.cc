#include <csignal>
#include <iostream>

#include "client/client.h"
#include "nlohmann/json.hpp"
#include "node/ring/limits.h"
#include "node/ring/partitioner.h"
#include "node/rpc/channel.h"
#include "node/rpc/flags.h"
#include "tools/bench/bench.h"
#include "tools/compare/drivers.h"

namespace chord {
namespace {

struct Flags {
  std::string via;
  std::vector<std::string> nodes;
  std::vector<uint32_t> first_slots = {0};
  bool await_replica = false;
  Duration timeout = std::chrono::seconds(10);
  BenchPhase phase = BenchPhase::kLoad;
  BenchOptions bench;
};

void AddFlags(CLI::App& app, Flags& flags) {
  const std::map<std::string, BenchPhase> phases = {
      {"load", BenchPhase::kLoad},         {"clear", BenchPhase::kClear},
      {"write", BenchPhase::kWrite},       {"read", BenchPhase::kRead},
      {"expiring", BenchPhase::kExpiring}, {"churn", BenchPhase::kChurn},
      {"ycsb-a", BenchPhase::kYcsbA},      {"ycsb-b", BenchPhase::kYcsbB},
      {"ycsb-e", BenchPhase::kYcsbE},      {"ycsb-f", BenchPhase::kYcsbF}};
  app.add_option("WORK", flags.phase, "Reads and scans expect what `load` wrote")
      ->required()
      ->transform(CLI::CheckedTransformer(phases));
  app.add_option("--via", flags.via)
      ->required()
      ->check(CLI::IsMember({"library", "redis", "grpc", "etcd"}));
  AddAddresses(app, "--nodes", flags.nodes, "The servers")->required();
  app.add_option("--first-slots", flags.first_slots,
                 "For Redis Cluster: where each of the servers' ranges begins")
      ->delimiter(',')
      ->check(CLI::Range(0U, kRedisSlots - 1));
  app.add_flag("--await-replica", flags.await_replica,
               "For Redis: WAIT and WAITAOF after each batch");
  app.add_option("--keys", flags.bench.keys)->check(CLI::Range(1U, UINT32_MAX));
  app.add_option("--value-size", flags.bench.value_bytes)
      ->check(CLI::Range(size_t{0}, kMaxValueBytes));
  app.add_option("--clients", flags.bench.clients)->check(CLI::Range(1, 10000));
  app.add_option("--batch", flags.bench.batch, "Always 1 for grpc and etcd")
      ->check(CLI::Range(1, 100000));
  app.add_flag("--skewed", flags.bench.skewed, "Draw keys by Zipf's law");
  app.add_flag("--retry", flags.bench.retry, "Send a batch that fails again");
  AddDuration(app, "--duration", flags.bench.duration,
              "Of work other than load and clear; SIGUSR1 ends it early");
  AddDuration(app, "--timeout", flags.timeout, "Of one attempt, except via redis");
}

absl::StatusOr<BenchResult> Run(Flags& flags) {
  const Dataset data("~bench0:", flags.bench.value_bytes);
  const std::chrono::milliseconds timeout(Millis(flags.timeout));
  std::unique_ptr<Client> client;
  std::unique_ptr<Driver> driver;
  if (flags.via == "library") {
    client = *Client::Create({.nodes = flags.nodes, .timeout = timeout});
    driver = NewLibraryDriver(*client, data);
  } else if (flags.via == "redis") {
    if (flags.first_slots.size() != flags.nodes.size())
      return absl::InvalidArgumentError("give one of --first-slots for each of --nodes");
    std::map<uint32_t, std::string> masters;
    for (size_t i = 0; i < flags.nodes.size(); ++i) masters[flags.first_slots[i]] = flags.nodes[i];
    driver = NewRedisDriver(masters, flags.await_replica, flags.bench.clients, data);
  } else {
    flags.bench.batch = 1;
    driver = (flags.via == "grpc" ? NewGrpcDriver : NewEtcdDriver)(
        {flags.nodes, flags.bench.clients, timeout}, data);
  }
  return RunBenchPhase(*driver, flags.phase, flags.bench);
}

int Main(int argc, char** argv) {
  CLI::App app(
      "Puts one kind of load on ChordKV, Redis, Valkey or etcd, and prints JSON. It overwrites "
      "keys under ~bench0:",
      "chord-load");
  Flags flags;
  AddFlags(app, flags);
  if (const std::optional<int> done = ParseFlags(app, argc, argv)) return *done;
  PrepareProcessForGrpc();
  static std::atomic<bool> stop = false;
  flags.bench.stop = &stop;
  static_cast<void>(std::signal(SIGUSR1, [](int) { stop = true; }));
  const absl::StatusOr<BenchResult> result = Run(flags);
  if (!result.ok()) throw std::runtime_error(std::string(result.status().message()));
  std::cout << nlohmann::json{{"operations", result->operations},
                              {"failures", result->failures},
                              {"per_second", result->per_second()},
                              {"p50_ms", result->p50_ms},
                              {"p99_ms", result->p99_ms},
                              {"longest_ms", result->longest_ms}}
            << '\n';
  return 0;
}

}  // namespace
}  // namespace chord

int main(int argc, char** argv) try {
  return chord::Main(argc, argv);
} catch (const std::exception& error) {
  std::cerr << "chord-load: " << error.what() << '\n';
  return 1;
}
