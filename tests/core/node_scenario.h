// Whole simulated nodes, in schedules that are chosen by hand.
#pragma once

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tools/sim/convergence.h"
#include "tools/sim/invariants.h"
#include "tools/sim/workload.h"

namespace chord::sim {

using std::chrono::milliseconds;
using std::chrono::seconds;

class NodeScenario : public testing::Test {
 protected:
  static constexpr size_t kKeys = 400;

  void TearDown() override {
    workload_.Check();
    EXPECT_EQ(cluster_.failure(), "");
  }

  Machine& Join() {
    Machine& machine = cluster_.Add(options_);
    machine.Start();
    options_.join.push_back(machine.options.address);
    return machine;
  }

  void FormRing(size_t nodes, const std::string& partitioner = "hash") {
    Machine& founder = Join();
    v1::InitRequest init;
    init.mutable_settings()->set_bits(IdSpace::kMaxBits);
    init.mutable_settings()->set_partitioner(partitioner);
    cluster_.partitioner = Partitioner(init.settings());
    founder.Later({}, [&, init] { founder.node()->Init(init, [](const auto&) {}); });
    while (cluster_.machines.size() < nodes) Join();
    Settle();
  }

  void Settle() { ASSERT_TRUE(Converge(cluster_, seconds(100))) << cluster_.failure(); }

  bool Put(Machine& through, size_t key) {
    const auto op = workload_.Run(through, workload_.ledger().Write(Workload::Key(key), 0, 0));
    return op && op->result == HistoryOp::Result::kOk;
  }

  void PutAll() {
    for (size_t key = 0; key < kKeys; ++key) ASSERT_TRUE(Put(cluster_.machines[0], key));
  }

  Machine& Holder(size_t key, bool leads) {
    return *absl::c_find_if(cluster_.machines, [&](Machine& machine) {
      const Fragment& fragment = machine.member()->replicator().fragments().At(
          cluster_.partitioner.PositionOf(Workload::Key(key)));
      return fragment.view.HasVoter(machine.id()) && (fragment.leader() != nullptr) == leads;
    });
  }

  uint64_t Count(Event event) {
    uint64_t count = 0;
    for (Machine& machine : cluster_.machines) {
      if (machine.member() != nullptr)
        count += machine.member()->replicator().events()[static_cast<size_t>(event)];
    }
    return count;
  }

  Cluster cluster_{1};
  Invariants invariants_{cluster_};
  Workload workload_{cluster_, {.keys = kKeys, .timeout = seconds(5)}};
  NodeOptions options_{.tokens = {.count = 8}};
};

}  // namespace chord::sim
