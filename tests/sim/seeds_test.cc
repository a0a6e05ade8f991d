#include <sstream>

#include "gtest/gtest.h"
#include "node/replication/events.h"
#include "tools/sim/run.h"

namespace chord::sim {
namespace {

constexpr uint64_t kSeedsPerPart = 150;

class QuickSeeds : public testing::TestWithParam<uint64_t> {};

TEST_P(QuickSeeds, PassAndReachEveryRarePath) {
  Counters totals;
  for (uint64_t seed = GetParam() * kSeedsPerPart; seed < (GetParam() + 1) * kSeedsPerPart;
       ++seed) {
    const RunResult result = RunSeed(seed);
    ASSERT_EQ(result.failure, "") << "replay: chord-sim run --seed " << seed << " --trace";
    for (const auto& [name, count] : result.counters) totals[name] += count;
  }
  for (const std::string_view event : kEventNames)
    EXPECT_GT(totals[std::string(event)], 0U) << event;
  for (const char* path :
       {"disk wiped", "get shared", "increment", "stale read", "watched change"}) {
    EXPECT_GT(totals[path], 0U) << path;
  }
  EXPECT_GT(totals["operation answered"],
            totals["operation refused"] + totals["operation unknown"]);
}

INSTANTIATE_TEST_SUITE_P(Simulator, QuickSeeds, testing::Range<uint64_t>(0, 4));

TEST(Simulator, ASeedReplaysExactly) {
  const auto trace_of = [](uint64_t seed) {
    std::ostringstream trace;
    RunSeed(seed, &trace, true);
    return trace.str();
  };
  for (uint64_t seed = 1; seed <= 3; ++seed) {
    const std::string trace = trace_of(seed);
    EXPECT_TRUE(trace_of(seed + 1) != trace);
    EXPECT_TRUE(trace_of(seed) == trace);
  }
}

}  // namespace
}  // namespace chord::sim
