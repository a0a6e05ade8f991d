// How soon keys serve again once their majority is back.
#include "tests/core/node_scenario.h"

namespace chord::sim {
namespace {

class OutageScenario : public NodeScenario {
 protected:
  OutageScenario() {
    options_.tokens.count = 16;
    FormRing(3);
  }

  // Arcs that the first loses elect a leader, and then lose their majority with the second. So
  // many are left without a leader, and their one voter tries in vain for a long time.
  void LoseTwo(const std::function<void(Machine&)>& lose) {
    lose(cluster_.machines[1]);
    cluster_.scheduler.RunFor(seconds(2));
    lose(cluster_.machines[2]);
    cluster_.scheduler.RunFor(cluster_.random.Between(seconds(10), seconds(20)));
  }

  void SetCut(const Machine& machine, bool cut) {
    const auto set = cut ? &Network::Cut : &Network::Mend;
    for (size_t other = 0; other < cluster_.machines.size(); ++other) {
      if (other == machine.index()) continue;
      (cluster_.network.*set)(machine.index(), other);
      (cluster_.network.*set)(other, machine.index());
    }
  }

  int64_t MillisToWriteAll() {
    const Time start = cluster_.scheduler.now();
    for (size_t key = 0; key < kKeys; ++key)
      workload_.Begin(cluster_.machines[0], workload_.ledger().Write(Workload::Key(key), 0, 0),
                      [](auto) {});
    workload_.Stop();
    return Millis(cluster_.scheduler.now() - start);
  }

  static constexpr int kRounds = 12;
  static constexpr int64_t kSoonMs = 1500;
};

TEST_F(OutageScenario, KeysServeSoonAfterARestartRestoresTheirMajority) {
  for (int round = 0; round < kRounds; ++round) {
    LoseTwo([](Machine& machine) { machine.Crash(); });
    cluster_.machines[2].Start();
    ASSERT_LT(MillisToWriteAll(), kSoonMs) << round;
    cluster_.machines[1].Start();
    Settle();
  }
}

TEST_F(OutageScenario, KeysServeSoonAfterAPartitionHeals) {
  for (int round = 0; round < kRounds; ++round) {
    LoseTwo([this](Machine& machine) { SetCut(machine, true); });
    SetCut(cluster_.machines[2], false);
    ASSERT_LT(MillisToWriteAll(), kSoonMs) << round;
    SetCut(cluster_.machines[1], false);
    Settle();
  }
}

}  // namespace
}  // namespace chord::sim
