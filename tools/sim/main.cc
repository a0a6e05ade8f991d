#include <unistd.h>

#include <csignal>
#include <iostream>

#include "fmt/core.h"
#include "node/rpc/flags.h"
#include "tools/sim/run.h"

namespace chord::sim {
namespace {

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

  if (const std::optional<int> done = ParseFlags(app, argc, argv)) return *done;
  return RunSeeds(run);
}

}  // namespace
}  // namespace chord::sim

int main(int argc, char** argv) { return chord::sim::Main(argc, argv); }
