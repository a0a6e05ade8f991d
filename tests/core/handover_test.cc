// Arcs that move, and replicas that catch up.
#include "tests/core/node_scenario.h"

namespace chord::sim {
namespace {

class SilentVoterScenario : public NodeScenario {
 protected:
  // The second machine stays up, but its comparisons never arrive.
  void RestartBesideASilentVoter() {
    FormRing(3);
    PutAll();
    Settle();
    cluster_.network.filter = [](size_t from, size_t, const peer::Packet& packet) {
      return from == 1 && !packet.replication().comparisons().empty() ? Duration(seconds(1000))
                                                                      : Duration();
    };
    cluster_.machines[0].Crash();
    cluster_.machines[0].Start();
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
};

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

TEST_F(NodeScenario, CopyingTakesRestsWhileClientsCrowdTheNode) {
  options_.replication.sync_page.records = 32;
  options_.replication.fewest_in_crowd = 1;
  FormRing(1);
  PutAll();
  Machine& leader = cluster_.machines[0];
  Duration copying{};
  Duration resting{};
  Time last_turn;
  bool was_copying = false;
  Duration rest{};
  cluster_.after_turn.emplace_back([&](Machine& machine) {
    if (&machine != &leader) return;
    const Duration since = leader.LocalNow() - std::exchange(last_turn, leader.LocalNow());
    (was_copying ? copying : rest) += copying == Duration() && !was_copying ? Duration() : since;
    const IntervalMap<Fragment>& fragments = leader.member()->replicator().fragments();
    was_copying = false;
    for (size_t i = 0; i < fragments.size(); ++i) {
      const Leader* led = fragments[i].leader();
      was_copying = was_copying || (led != nullptr && led->step && led->step->copying);
    }
    if (was_copying) resting += std::exchange(rest, {});
  });
  const Machine& joiner = Join();
  for (size_t puts = 0; joiner.store().records().size() < kKeys / 2; ++puts) {
    ASSERT_LT(puts, 10000U);
    ASSERT_TRUE(Put(leader, 0));
  }
  cluster_.after_turn.pop_back();
  EXPECT_GT(resting, copying * 3 / 4);
  EXPECT_LT(resting, copying * 3);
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

TEST_F(SilentVoterScenario, OneSlowVoterDoesntKeepALearnerEmpty) {
  RestartBesideASilentVoter();
  const Machine& joiner = Join();
  cluster_.scheduler.RunFor(seconds(20));
  ExpectFilled(joiner);
}

TEST_F(SilentVoterScenario, AComparisonThatIsNeverAnsweredMakesWayForALearner) {
  options_.replication.sync_page.records = 2;
  RestartBesideASilentVoter();
  // Until the silent voter is the only one that its leaders still ask.
  cluster_.scheduler.RunFor(seconds(10));
  const Machine& joiner = Join();
  cluster_.scheduler.RunFor(seconds(60));
  ExpectFilled(joiner);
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

}  // namespace
}  // namespace chord::sim
