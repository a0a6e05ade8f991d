// Requests, and the faults that they meet.
#include "tests/core/node_scenario.h"

namespace chord::sim {
namespace {

TEST_F(NodeScenario, OverlappingWritesOfOneKeyAreAllAcknowledged) {
  FormRing(3);
  int acknowledged = 0;
  for (int i = 0; i < 20; ++i) {
    workload_.Begin(
        Holder(0, true), workload_.ledger().Write(Workload::Key(0), i, 0),
        [&](const auto& op) { acknowledged += op && op->result == HistoryOp::Result::kOk; });
    cluster_.scheduler.RunFor(Duration(300));
  }
  workload_.Stop();
  EXPECT_EQ(acknowledged, 20);
}

TEST_F(NodeScenario, GetsOfAHotKeyAreSharedAndStayLinearizable) {
  FormRing(4);
  for (int i = 0; i < 6000; ++i) {
    Machine& entry = cluster_.machines[cluster_.random.Below(4)];
    Ledger::Plan plan{.op = {.key = Workload::Key(0), .client = i}};
    if (i % 100 == 0) plan = workload_.ledger().Write(Workload::Key(0), i, 0);
    workload_.Begin(entry, plan, [](const auto& op) { EXPECT_TRUE(op); });
    cluster_.scheduler.RunFor(Duration(50));
  }
  workload_.Stop();
  for (Machine& machine : cluster_.machines)
    EXPECT_GT(machine.member()->dispatcher().coalescer().gets_shared(), 500U);
}

TEST_F(NodeScenario, ANodeWithAWrongClockExpiresNothingWhileItIsCutOff) {
  options_.routing.repair_after = milliseconds(500);
  FormRing(3);
  std::vector<Record> keys;
  keys.reserve(50);
  for (int i = 0; i < 50; ++i) {
    keys.push_back(Record::Unstamped(cluster_.partitioner.PositionOf(std::to_string(i)), "v"));
    Step put{.action = Step::Action::kPut, .operand = keys.back()};
    put.expiry = Step::Expiry::kAfter;
    put.expiry_ms = Millis(std::chrono::minutes(30));
    ASSERT_EQ(workload_.calls().Run(Request::Of(put), seconds(5)).only_outcome(), Outcome::kOk);
  }
  // With every link cut, nobody takes over its arcs, so what it writes there would count later.
  for (size_t link = 0; link < 9; ++link) cluster_.network.Cut(link / 3, link % 3);
  cluster_.scheduler.RunFor(seconds(5));
  cluster_.machines[0].monotonic_offset += std::chrono::hours(1);
  cluster_.scheduler.RunFor(seconds(5));
  // The peers' first answers are too slow to tell the time by.
  cluster_.network.filter = [](size_t, size_t, const peer::Packet&) { return milliseconds(600); };
  for (size_t link = 0; link < 9; ++link) cluster_.network.Mend(link / 3, link % 3);
  cluster_.scheduler.RunFor(seconds(10));
  cluster_.network.filter = nullptr;
  Settle();
  EXPECT_EQ(Count(Event::kKeyReaped), 0U);
  for (const Record& key : keys)
    EXPECT_EQ(workload_.calls().Run({.subject = key}, seconds(5)).record.value(), "v");
}

TEST_F(NodeScenario, ADelayedPutCantUndoADeleteAcrossARestart) {
  FormRing(3);
  Machine& leader = Holder(0, true);
  Machine& follower = Holder(0, false);
  cluster_.network.filter = [&](size_t, size_t to, const peer::Packet& packet) {
    const bool has_records = !packet.replication().append().records().empty();
    return to == follower.index() && has_records ? Duration(seconds(3)) : Duration();
  };
  ASSERT_TRUE(Put(leader, 0));
  cluster_.network.filter = nullptr;
  ASSERT_TRUE(
      workload_.Run(leader, {.op = {.kind = HistoryOp::Kind::kDelete, .key = Workload::Key(0)}}));
  cluster_.scheduler.RunFor(milliseconds(300));

  // The delayed put is the first that the follower's new run hears of its leader.
  for (const Machine& machine : cluster_.machines)
    cluster_.network.Cut(machine.index(), follower.index());
  follower.Crash();
  follower.Start();
  cluster_.scheduler.RunFor(seconds(4));
  ASSERT_NE(follower.member(), nullptr);
  const auto copy =
      follower.store().records().find(cluster_.partitioner.PositionOf(Workload::Key(0)));
  EXPECT_TRUE(copy == follower.store().records().end() || !copy->live());
}

TEST_F(NodeScenario, ANodeThatCantReachALeaderDoesntUnseatIt) {
  FormRing(3);
  cluster_.network.Cut(1, 2);
  cluster_.network.Cut(2, 1);
  cluster_.scheduler.RunFor(seconds(20));
  EXPECT_GT(Count(Event::kElectionLost), 0U);
  EXPECT_EQ(Count(Event::kLeaderDeposed), 0U);
  cluster_.network.Mend(1, 2);
  cluster_.network.Mend(2, 1);
  Settle();
  EXPECT_EQ(Count(Event::kLeaderDeposed), 0U);
}

TEST_F(NodeScenario, JoinsLeavesAndRestartsFailNoRequest) {
  FormRing(4);
  workload_.Start();
  const auto change = [&](const std::function<void()>& how) {
    how();
    cluster_.scheduler.RunFor(seconds(2));
  };
  change([&] { Join(), Join(); });
  // Clients call any node that serves, and one that is closing turns them away unapplied.
  change([&] {
    cluster_.machines[0].Later(
        {}, [&] { cluster_.machines[0].member()->Leave(false, [](const auto&) {}); });
  });
  change([&] { cluster_.machines[1].Later({}, [&] { cluster_.machines[1].node()->Stop(); }); });
  change([&] { cluster_.machines[1].Start(); });
  workload_.Stop();
  EXPECT_TRUE(cluster_.machines[0].has_left());
  EXPECT_GT(cluster_.counters["operation answered"], 1000U);
  EXPECT_EQ(cluster_.counters["operation unknown"], 0U);
}

// A slow disk may release an answer after the run that asked is gone.
TEST_F(NodeScenario, AnAnswerForOneRunMatchesNoQuestionOfTheNext) {
  std::map<std::pair<char, uint64_t>, std::set<uint64_t>> runs_that_asked;
  cluster_.network.filter = [&](size_t from, size_t, const peer::Packet& packet) {
    const peer::Replication& message = packet.replication();
    if (from != 0) return Duration();
    if (message.has_append())
      runs_that_asked[{'r', message.append().round()}].insert(packet.from_run().boot());
    for (const auto& compare : message.compares())
      runs_that_asked[{'s', compare.step()}].insert(packet.from_run().boot());
    return Duration();
  };
  FormRing(3);
  cluster_.machines[0].Crash();
  cluster_.machines[0].Start();
  Settle();
  cluster_.network.filter = nullptr;
  ASSERT_FALSE(runs_that_asked.empty());
  for (const auto& [question, runs] : runs_that_asked) EXPECT_EQ(runs.size(), 1U) << question.first;
}

TEST_F(NodeScenario, WritesWaitWhileNoQuorumKeepsUp) {
  options_.replication.window_bytes = 500;
  FormRing(3);
  Machine& leader = Holder(0, true);
  for (Machine& machine : cluster_.machines) {
    if (&machine != &leader) machine.disk_behaviour.longest_sync = seconds(1000);
  }
  int refused = 0;
  for (int i = 0; i < 100; ++i) {
    workload_.Begin(leader, workload_.ledger().Write(Workload::Key(0), i, 0),
                    [&](const auto& op) { refused += !op; });
  }
  workload_.Stop();
  EXPECT_GT(refused, 70);
}

// Or whoever reads and then writes, until either is refused, would go round for ever.
TEST_F(NodeScenario, AGetPastItsDeadlineIsRefusedAsAWriteIs) {
  FormRing(1);
  Machine& machine = cluster_.machines[0];
  std::optional<Outcome> outcome;
  machine.Later({}, [&] {
    machine.member()->Submit({.subject = Record::Absent(cluster_.partitioner.PositionOf("k")),
                              .deadline = machine.LocalNow()},
                             [&](const Result& result) { outcome = result.outcome; });
  });
  cluster_.scheduler.RunFor(seconds(1));
  EXPECT_EQ(outcome, Outcome::kUnavailable);
}

}  // namespace
}  // namespace chord::sim
