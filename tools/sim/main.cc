#include <unistd.h>

#include <csignal>
#include <iostream>

#include "fmt/core.h"
#include "node/rpc/flags.h"
#include "tools/sim/experiments.h"
#include "tools/sim/run.h"

namespace chord::sim {
namespace {

constexpr size_t kMostTokens = 20'000'000;

// What to say if the process dies in the middle of a run.
std::array<char, 128> last_words;

void SayLastWords(int) {
  std::cout.flush();
  std::ignore = write(STDERR_FILENO, last_words.data(), std::strlen(last_words.data()));
  _exit(1);
}

struct RunFlags {
  uint64_t seed = 1;
  uint64_t count = 1;
  bool trace = false;
  bool packets = false;
  bool stop_at_failure = false;
};

int RunSeeds(const RunFlags& flags) {
  for (const int signal : {SIGABRT, SIGSEGV}) static_cast<void>(std::signal(signal, SayLastWords));
  Counters totals;
  uint64_t passed = 0;
  uint64_t failed = 0;
  for (uint64_t i = 0; i < flags.count && !(flags.stop_at_failure && failed > 0); ++i) {
    const uint64_t seed = flags.seed + i;
    const std::string replay = fmt::format("replay: chord-sim run --seed {} --trace\n", seed);
    *fmt::format_to(last_words.begin(), "seed {} crashed; {}", seed, replay) = '\0';
    const RunResult result =
        RunSeed(seed, flags.trace || flags.packets ? &std::cout : nullptr, flags.packets);
    for (const auto& [name, count] : result.counters) totals[name] += count;
    ++(result.failure.empty() ? passed : failed);
    if (result.failure.empty()) continue;
    std::cout << fmt::format("seed {} failed: {}\n{}", seed, result.failure, replay) << std::flush;
  }
  for (const auto& [name, count] : totals) std::cout << fmt::format("{:>12}  {}\n", count, name);
  std::cout << fmt::format("{} passed, {} failed\n", passed, failed);
  return failed == 0 ? 0 : 1;
}

int Main(int argc, char** argv) {
  CLI::App app("Runs ChordKV's own code in a deterministic simulation.", "chord-sim");
  app.require_subcommand(1);

  RunFlags run;
  CLI::App& run_command = *app.add_subcommand("run", "Whole rings under faults, with clients");
  run_command.add_option("--seed", run.seed, "Picks the configuration and the faults")
      ->transform(Decimal());
  run_command.add_option("--count", run.count, "How many seeds, from --seed on")
      ->transform(Decimal());
  run_command.add_flag("--trace", run.trace, "Print faults, operations and changes of leadership");
  run_command.add_flag("--packets", run.packets, "Trace every packet as well");
  run_command.add_flag("--stop-at-failure", run.stop_at_failure,
                       "Run no seed after one that fails");

  ExperimentOptions options;
  bool json = false;
  std::map<const CLI::App*, Figures (*)(const ExperimentOptions&)> experiments;
  const auto add = [&](const std::string& name, const std::string& help, auto experiment) -> auto& {
    CLI::App& command = *app.add_subcommand(name, help);
    experiments[&command] = experiment;
    command.option_defaults()->always_capture_default();
    command.add_option("--nodes", options.nodes, "In the ring")->check(CLI::Range(1, 1'000'000));
    command.add_option("--vnodes", options.vnodes, "Tokens a node")->check(CLI::Range(1, 4096));
    command.add_option("--seed", options.seed, "Picks ids and keys")->transform(Decimal());
    command.add_flag("--json", json, "Print JSON");
    return command;
  };
  CLI::App& hops = add("hops", "Path lengths, also after many nodes fail at once", MeasureHops);
  hops.add_option("--fail", options.fail, "The share that fails, with stabilization stopped")
      ->check(CLI::Range(0.0, 0.95));
  hops.add_flag("--joins", options.joins, "Form the ring by joins, instead of building it ideal");
  CLI::App& churn = add("churn", "Lookups while nodes join and leave", MeasureChurn);
  churn.add_option("--rate", options.churn_rate, "Joins a second, and as many leaves")
      ->check(CLI::Range(0.0, 100.0));
  CLI::App& state =
      add("state", "Routing state and idle messages, with the cache off", MeasureState);
  for (CLI::App* command : {&hops, &churn, &state}) {
    command->add_option("--successors", options.successors, "Nodes in each successor list")
        ->check(CLI::Range(1, 256));
    if (command == &state) continue;
    AddRoute(*command, options.route);
    command->add_option("--lookups", options.lookups, "How many to measure")
        ->check(CLI::Range(1, 100'000'000));
  }
  add("load", "How evenly keys spread over nodes", MeasureLoad)
      .add_option("--keys", options.keys, "How many to place")
      ->check(CLI::Range(1, 1'000'000'000));

  if (const std::optional<int> done = ParseFlags(app, argc, argv)) return *done;
  if (run_command.parsed()) return RunSeeds(run);
  if (options.nodes * options.vnodes > kMostTokens) {
    std::cerr << "chord-sim: the limit is " << kMostTokens << " tokens in all\n";
    return kUsageExitStatus;
  }
  const Figures figures = experiments.at(app.get_subcommands().front())(options);
  if (json) {
    std::cout << figures << '\n';
  } else {
    for (const auto& [name, value] : figures.items()) std::cout << name << ": " << value << '\n';
  }
  return 0;
}

}  // namespace
}  // namespace chord::sim

int main(int argc, char** argv) { return chord::sim::Main(argc, argv); }
