// Whole simulated nodes, in schedules that are chosen by hand.
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tools/sim/convergence.h"
#include "tools/sim/invariants.h"
#include "tools/sim/workload.h"

namespace chord::sim {
namespace {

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

  // Wherever the first machine leads, and has named it in the view.
  void ExpectFilled(const Machine& joiner) {
    size_t filled = 0;
    for (size_t key = 0; key < kKeys; ++key) {
      const Position position = cluster_.partitioner.PositionOf(Workload::Key(key));
      const Fragment& fragment =
          cluster_.machines[0].member()->replicator().fragments().At(position);
      if (fragment.leader() == nullptr || !fragment.view.Names(joiner.id())) continue;
      ASSERT_TRUE(joiner.store().records().contains(position)) << key;
      ++filled;
    }
    EXPECT_GT(filled, 0U);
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

TEST_F(NodeScenario, AMoveNeverLeavesAMajorityInOneZone) {
  for (const char* zone : {"a", "b", "c"}) {
    options_.zone = zone;
    cluster_.machines.empty() ? FormRing(1) : static_cast<void>(Join());
  }
  Settle();
  PutAll();
  cluster_.after_turn.emplace_back([&](Machine& machine) {
    if (machine.member() == nullptr) return;
    const IntervalMap<Fragment>& fragments = machine.member()->replicator().fragments();
    for (size_t i = 0; i < fragments.size(); ++i) {
      std::map<std::string, size_t> in_zone;
      for (Machine& voter : cluster_.machines) {
        if (fragments[i].leader() == nullptr || !fragments[i].view.HasVoter(voter.id())) continue;
        ASSERT_LE(2 * ++in_zone[*voter.options.zone], fragments[i].view.voters.size());
      }
    }
  });
  for (const char* zone : {"a", "b", "c", "a", "b"}) {
    options_.zone = zone;
    Join().disk_behaviour.longest_sync = milliseconds(zone[0] == 'a' ? 1 : 100);
  }
  Settle();
}

TEST_F(NodeScenario, FingersFindTheNewTokensOfANodeThatWasOnlyCached) {
  options_.tokens.count = 1;
  options_.vnodes = 1;
  options_.routing = {.successors = 1, .route_cache = 6};
  FormRing(24);
  v1::ChangeRequest heavier;
  heavier.set_weight(3);
  for (size_t i = 0; i < 24; i += 3) {
    Machine& machine = cluster_.machines[i];
    machine.Later({}, [&] { machine.member()->Change(heavier, [](const absl::Status&) {}); });
    cluster_.scheduler.RunFor(seconds(1));
    Settle();
  }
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

TEST_F(NodeScenario, ManyWhoJoinThroughSeveralSeedsAgreeOnTheirTokens) {
  options_.tokens.count = 2;
  FormRing(3);
  while (cluster_.machines.size() < 14) Join();
  Settle();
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

TEST_F(NodeScenario, ANodeThatMovedIsFoundByThoseWhoOnlyLookedItUp) {
  options_.tokens.count = 1;
  options_.routing = {.successors = 1, .route_cache = 0};
  FormRing(16);
  Machine& mover = Holder(0, true);
  for (Machine& machine : cluster_.machines) ASSERT_TRUE(Put(machine, 0));
  cluster_.scheduler.RunFor(seconds(2));
  mover.Crash();
  mover.options.address = cluster_.NewAddress();
  mover.options.join = options_.join;
  mover.Start();
  Settle();
  for (Machine& machine : cluster_.machines) EXPECT_TRUE(Put(machine, 0)) << machine.index();
}

TEST_F(NodeScenario, AJoinCopiesOnlyWhatTheNewNodeKeeps) {
  options_.tokens.count = 64;  // Enough for an even ring without moving others' tokens.
  FormRing(5);
  PutAll();
  Settle();
  std::map<size_t, size_t> stored;
  cluster_.on_put = [&](Machine& machine, const Record& record) {
    if (record.live() && Arc::UserKeys().Contains(record.position())) ++stored[machine.index()];
  };
  const Machine& joiner = Join();
  Settle();
  const auto kept = absl::c_count_if(joiner.store().records(), [](const Record& record) {
    return Arc::UserKeys().Contains(record.position());
  });
  EXPECT_THAT(stored, testing::ElementsAre(testing::Pair(joiner.index(), kept)));
}

TEST_F(NodeScenario, CatchingUpSendsWhatWasMissedEvenWithoutAList) {
  options_.replication.missed_bytes = 0;
  FormRing(3);
  PutAll();
  Settle();
  cluster_.machines[2].Crash();
  cluster_.scheduler.RunFor(seconds(2));
  for (size_t key = 0; key < 10; ++key) ASSERT_TRUE(Put(cluster_.machines[0], key));
  const uint64_t before = Count(Event::kRecordRepaired);
  cluster_.machines[2].Start();
  Settle();
  EXPECT_EQ(Count(Event::kRecordRepaired) - before, 10U);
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

TEST_F(NodeScenario, AWipedNodeGetsItsTokenBackOnceTheOldOneIsDead) {
  options_.routing.repair_after = seconds(5);
  FormRing(3);
  options_.tokens.exact = {42};
  Machine& machine = Join();
  Settle();
  machine.Crash();
  machine.disk = {};
  machine.Start();
  cluster_.scheduler.RunFor(seconds(3));
  EXPECT_THAT(machine.node()->WhyNotServing(), testing::HasSubstr("token 42 is taken"));
  Settle();
}

TEST_F(NodeScenario, ADelayedApplicationCantRegisterANodeThatHasLeft) {
  FormRing(1);
  Machine& founder = cluster_.machines[0];
  std::optional<peer::Packet> application;
  cluster_.network.filter = [&](size_t, size_t, const peer::Packet& packet) {
    if (packet.has_application()) application = packet;
    return Duration();
  };
  Machine& visitor = Join();
  Settle();
  visitor.Later({}, [&] { visitor.member()->Leave(true, [](const auto&) {}); });
  ASSERT_TRUE(cluster_.scheduler.RunUntil(seconds(10), [&] { return visitor.has_left(); }));

  absl::Status last_leave;
  founder.Later({}, [&] { founder.node()->Receive(*application); });
  founder.Later(seconds(1), [&] {
    founder.member()->Leave(true, [&](const auto& status) { last_leave = status; });
  });
  cluster_.scheduler.RunFor(seconds(2));
  EXPECT_THAT(last_leave.ToString(), testing::HasSubstr("the last node"));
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

TEST_F(NodeScenario, OneSlowVoterDoesntKeepALearnerEmpty) {
  FormRing(3);
  PutAll();
  Settle();
  cluster_.network.filter = [](size_t from, size_t, const peer::Packet& packet) {
    return from == 1 && !packet.replication().comparisons().empty() ? Duration(seconds(1000))
                                                                    : Duration();
  };
  cluster_.machines[0].Crash();
  cluster_.machines[0].Start();
  const Machine& joiner = Join();
  cluster_.scheduler.RunFor(seconds(20));
  ExpectFilled(joiner);
}

TEST_F(NodeScenario, AComparisonThatIsNeverAnsweredMakesWayForALearner) {
  options_.replication.sync_page.records = 2;
  FormRing(3);
  PutAll();
  Settle();
  cluster_.network.filter = [](size_t from, size_t, const peer::Packet& packet) {
    return from == 1 && !packet.replication().comparisons().empty() ? Duration(seconds(1000))
                                                                    : Duration();
  };
  cluster_.machines[0].Crash();
  cluster_.machines[0].Start();
  // Until the silent voter is the only one that its leaders still ask.
  cluster_.scheduler.RunFor(seconds(10));
  const Machine& joiner = Join();
  cluster_.scheduler.RunFor(seconds(60));
  ExpectFilled(joiner);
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

TEST_F(NodeScenario, ALeaveWhoseReplacementDiesShrinksNoViewUnlessForced) {
  options_.routing.repair_after = seconds(2);
  FormRing(4);
  Machine& leaver = cluster_.machines[0];
  cluster_.machines[3].Crash();
  leaver.Later({}, [&] { leaver.member()->Leave(false, [](const auto&) {}); });
  cluster_.scheduler.RunFor(seconds(20));
  ASSERT_TRUE(leaver.running());
  EXPECT_GT(leaver.member()->LeaveProgress().arcs_left(), 0U);
  leaver.Later({}, [&] { leaver.member()->Leave(true, [](const auto&) {}); });
  EXPECT_TRUE(cluster_.scheduler.RunUntil(seconds(20), [&] { return leaver.has_left(); }));
}

TEST_F(NodeScenario, ANodeThatReturnsToAChangedRingFindsWhoHasItsOldArcs) {
  options_.tokens.count = 1;
  options_.routing = {.successors = 1, .route_cache = 0, .repair_after = seconds(1)};
  options_.replication.dropped_fragments = 0;
  FormRing(3);
  PutAll();
  Machine& absent = cluster_.machines[0];
  absent.Crash();
  for (int i = 0; i < 30; ++i) Join();
  Settle();
  absent.options.join = options_.join;
  absent.Start();
  Settle();
}

TEST_F(NodeScenario, ALeaderWhoseVotersAreGoneYieldsToItsFormerLearner) {
  options_.routing.repair_after = seconds(2);
  for (const Id token : {1, 2, 3}) {
    options_.tokens.exact = {token};
    token == 1 ? FormRing(1) : void(Join());
    Settle();
  }
  // While the first leader is cut off, the others replace it with a newcomer, and then go down.
  for (size_t other = 1; other <= 3; ++other) {
    cluster_.network.Cut(0, other);
    cluster_.network.Cut(other, 0);
  }
  options_.tokens.exact = {4};
  Machine& learner = Join();
  cluster_.scheduler.RunFor(seconds(15));
  cluster_.machines[1].Crash();
  cluster_.machines[2].Crash();
  cluster_.network.Mend(0, 3);
  cluster_.network.Mend(3, 0);
  cluster_.scheduler.RunFor(seconds(20));
  const Position key = cluster_.partitioner.PositionOf(Workload::Key(0));
  const Fragment& stale = cluster_.machines[0].member()->replicator().fragments().At(key);
  EXPECT_EQ(stale.leader(), nullptr);
  EXPECT_GE(stale.term, learner.member()->replicator().fragments().At(key).view.stamp.term());
}

TEST_F(NodeScenario, AnOrderedRingStaysSettledWhileItsRouteCachesTurnOver) {
  options_.tokens.count = 1;
  options_.routing = {.successors = 1, .route_cache = 0};
  options_.zone = "0";
  FormRing(1, "ordered");
  int unsettled = 0;
  for (size_t nodes = 2; nodes <= 16; ++nodes) {
    options_.zone = std::to_string(nodes % 7 / 3);
    Join();
    cluster_.scheduler.RunFor(seconds(40));
    for (int check = 0; check < 100; ++check) {
      unsettled += FindImperfection(cluster_).empty() ? 0 : 1;
      cluster_.scheduler.RunFor(milliseconds(100));
    }
  }
  // Hearing of a node for the first time does call for a new survey.
  EXPECT_LT(unsettled, 50);
}

TEST_F(NodeScenario, AnIdleArcReplacesADeadReplicaThatIsNoRoutingPeer) {
  options_.routing = {.successors = 3, .repair_after = seconds(1)};
  // The node at 0 leads nearly the whole ring, with those of the other zones, at 5 and 6. They are
  // neither its neighbours nor its fingers.
  for (Id token = 0; token < 12; ++token) {
    options_.tokens.exact = {token};
    options_.zone = token == 5 ? "b" : token == 6 ? "c" : "a";
    token == 0 ? FormRing(1) : static_cast<void>(Join());
  }
  Settle();
  cluster_.scheduler.RunFor(seconds(60));
  cluster_.machines[5].Crash(true);
  Settle();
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

TEST_F(NodeScenario, OfTwoInitsAtOnceAtMostOneFoundsARing) {
  options_.join = {"first:1", "second:1"};
  int founded = 0;
  for (const std::string& address : std::vector(options_.join)) {
    options_.address = address;
    Machine& machine = cluster_.Add(options_);
    machine.Start();
    machine.Later(milliseconds(50), [&] {
      machine.node()->Init({}, [&](const auto& ring) { founded += ring.ok(); });
    });
  }
  cluster_.scheduler.RunFor(seconds(5));
  EXPECT_LE(founded, 1);
}

}  // namespace
}  // namespace chord::sim
