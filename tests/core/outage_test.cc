// How soon keys serve again once their majority is back.
#include "tests/core/node_scenario.h"

namespace chord::sim {
namespace {

TEST_F(NodeScenario, KeysServeSoonAfterARestartRestoresTheirMajority) {
  options_.tokens.count = 16;
  FormRing(3);
  for (int round = 0; round < 12; ++round) {
    // Many arcs are left without a leader, and their one voter tries in vain for a long time.
    cluster_.machines[1].Crash();
    cluster_.scheduler.RunFor(seconds(2));
    cluster_.machines[2].Crash();
    cluster_.scheduler.RunFor(cluster_.random.Between(seconds(10), seconds(20)));

    cluster_.machines[2].Start();
    const Time start = cluster_.scheduler.now();
    for (size_t key = 0; key < kKeys; ++key) {
      workload_.Begin(cluster_.machines[0], workload_.ledger().Write(Workload::Key(key), 0, 0),
                      [](const auto&) {});
    }
    workload_.Stop();
    ASSERT_LT(Millis(cluster_.scheduler.now() - start), 1500) << round;
    cluster_.machines[1].Start();
    Settle();
  }
  EXPECT_EQ(workload_.failed_operations(), 0U);
}

}  // namespace
}  // namespace chord::sim
