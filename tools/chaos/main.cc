#include <fstream>
#include <iostream>

#include "node/rpc/channel.h"
#include "node/rpc/flags.h"
#include "tools/chaos/faults.h"
#include "tools/chaos/run.h"
#include "tools/checker/formats.h"
#include "tools/checker/linearizability.h"

namespace chord::chaos {
namespace {

using Reader = absl::StatusOr<History> (*)(std::istream&);

int Unable(const std::string& why) {
  std::cerr << "chord-chaos: " << why << '\n';
  return kUsageExitStatus;
}

int Check(Reader read, const std::string& file) {
  std::ifstream input(file, std::ios::binary);
  if (!input) return Unable("can't read " + file + ": " + std::generic_category().message(errno));
  const absl::StatusOr<History> history = read(input);
  if (!history.ok()) return Unable(file + ": " + std::string(history.status().message()));
  if (const std::optional<Violation> violation = FindViolation(*history)) {
    std::cout << Describe(*violation) << '\n';
    return 1;
  }
  std::cout << "linearizable: " << history->ops.size() << " operations\n";
  return 0;
}

int Main(int argc, char** argv) {
  CLI::App app("Injects faults into real ChordKV processes, and checks histories.", "chord-chaos");
  app.require_subcommand(1)->footer("Exit status: 0 passed, 1 failed, 2 couldn't run or read.");
  app.option_defaults()->always_capture_default();

  RunOptions options;
  CLI::App& run = *app.add_subcommand("run", "Run a ring of its own under load and faults");
  run.add_option("--seed", options.seed, "Picks the faults and the operations")
      ->transform(Decimal());
  AddDuration(run, "--duration", options.duration, "How long to go on starting faults");
  std::vector<std::string> kinds;
  for (const FaultKind& kind : FaultKinds()) kinds.push_back(kind.name);
  run.add_option("--faults", options.faults, "Which kinds")
      ->delimiter(',')
      ->default_str("all")
      ->check(CLI::IsMember(kinds));
  run.add_option("--nodes", options.nodes, "To start with")->check(CLI::Range(3, 20));
  run.add_option("--clients", options.clients,
                 "Client threads; every third speaks the Redis protocol")
      ->check(CLI::Range(1, 64));
  AddPartitioner(run, options.partitioner);
  run.add_option("--out", options.out, "The folder for the report, the history and the logs");

  const std::map<std::string, Reader> readers = {
      {"chord", ReadHistory}, {"jepsen-log", ReadJepsenLog}, {"jepsen-kv", ReadJepsenKv}};
  std::string format = "chord";
  std::string file;
  CLI::App& check = *app.add_subcommand("check", "Check that a history is linearizable");
  check.add_option("--format", format, "How FILE is written")->check(CLI::IsMember(readers));
  check.add_option("FILE", file, "The history, such as the one that `run` leaves in --out")
      ->required();

  if (const std::optional<int> done = ParseFlags(app, argc, argv)) return *done;
  if (check.parsed()) return Check(readers.at(format), file);
  PrepareProcessForGrpc();
  const absl::StatusOr<bool> passed = RunChaos(options);
  if (!passed.ok()) return Unable(std::string(passed.status().message()));
  return *passed ? 0 : 1;
}

}  // namespace
}  // namespace chord::chaos

int main(int argc, char** argv) { return chord::chaos::Main(argc, argv); }
