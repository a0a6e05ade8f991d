#include <iostream>

#include "absl/random/random.h"
#include "fmt/core.h"
#include "tools/cli/commands.h"
#include "tools/cli/json_lines.h"

namespace chord {

absl::Status Bench(const GlobalFlags& global, const BenchOptions& options, bool keep) {
  constexpr size_t kMostBytesInFlight = size_t{1} << 30;
  if (options.clients * options.batch * (options.value_bytes + 1024) > kMostBytesInFlight) {
    return absl::InvalidArgumentError("over 1 GiB would be in flight; lower --batch or --clients");
  }
  // A prefix that nobody would choose, so that the ring's own keys are safe. Keys are 16 bytes.
  absl::BitGen random;
  const std::string prefix = fmt::format("~b{:05x}:", absl::Uniform(random, 0, 1 << 20));
  std::vector<std::pair<std::string, BenchPhase>> phases = {
      {"load", BenchPhase::kLoad}, {"write", BenchPhase::kWrite}, {"read", BenchPhase::kRead}};
  if (!keep) phases.emplace_back("delete", BenchPhase::kClear);

  constexpr std::string_view kRow = "{:<7} {:>12} {:>12} {:>8} {:>8}\n";
  if (!global.json) {
    std::cout << fmt::format("{} keys under {}, {}-byte values, {} clients x batches of {}\n",
                             options.keys, prefix, options.value_bytes, options.clients,
                             options.batch)
              << fmt::format(kRow, "PHASE", "OPERATIONS", "PER SECOND", "P50 MS", "P99 MS");
  }
  const std::unique_ptr<Client> client = global.NewClient(true);
  const Dataset data(prefix, options.value_bytes);
  const std::unique_ptr<Driver> driver = NewLibraryDriver(*client, data);
  Json report = {{"prefix", prefix}};
  for (const auto& [name, phase] : phases) {
    const absl::StatusOr<BenchResult> result = RunBenchPhase(*driver, phase, options);
    if (!result.ok()) {
      const bool wrote = phase != BenchPhase::kLoad;
      return {wrote ? absl::StatusCode::kUnknown : result.status().code(),
              fmt::format("{}. Keys under {} may remain", std::string(result.status().message()),
                          prefix)};
    }
    const auto per_second = static_cast<uint64_t>(result->per_second());
    report[name] = {{"operations", result->operations},
                    {"per_second", per_second},
                    {"p50_ms", result->p50_ms},
                    {"p99_ms", result->p99_ms}};
    if (global.json) continue;
    std::cout << fmt::format(kRow, name, result->operations, per_second,
                             fmt::format("{:.2f}", result->p50_ms),
                             fmt::format("{:.2f}", result->p99_ms))
              << std::flush;
  }
  if (global.json) std::cout << report << '\n';
  return absl::OkStatus();
}

}  // namespace chord
