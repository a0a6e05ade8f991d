// Recovering from lost majorities while the ring doesn't hold still, and removing nodes.
#include "node/ring/recovery.h"

#include "tests/core/node_scenario.h"
#include "tools/sim/disaster.h"

namespace chord::sim {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::IsEmpty;
using testing::Property;

// Two real survivors, whose answers about one arc are scripted.
class RecoveryScenario : public NodeScenario {
 protected:
  using Answers = std::vector<v1::RecoverResponse>;
  using Ids = std::vector<uint64_t>;
  static constexpr uint64_t kGone = 1;
  static constexpr uint64_t kAlsoGone = 2;

  void SetUp() override {
    FormRing(2);
    for (Machine& machine : cluster_.machines) reports_.push_back(machine.member()->Report());
    a_ = Raw(cluster_.machines[0].id());
    b_ = Raw(cluster_.machines[1].id());
  }

  static v1::RecoverResponse Says(uint64_t node, const Ids& voters, const Ids& learners = {}) {
    v1::RecoverResponse answer;
    answer.set_node_id(node);
    v1::ArcState& arc = *answer.add_arcs();
    arc.set_begin(Arc::WholeRing().begin);
    arc.set_end(Arc::WholeRing().end);
    arc.set_term(2);
    arc.set_stamp(voters.empty() ? 0 : Stamp(2, 1).raw());
    arc.mutable_voters()->Assign(voters.begin(), voters.end());
    arc.mutable_learners()->Assign(learners.begin(), learners.end());
    return answer;
  }

  // Each look gets the next answers, and the last ones are repeated.
  absl::StatusOr<RecoveryPlan> Recover(const std::vector<Answers>& looks) {
    size_t look = 0;
    const auto ask = [&](const std::vector<v1::RecoverRequest>& requests) {
      for (const v1::RecoverRequest& request : requests) {
        if (!request.revivals().empty()) revived_.push_back(request.node_id());
      }
      return absl::StatusOr<Answers>(looks[std::min(look++, looks.size() - 1)]);
    };
    return CarryOut(reports_, *PlanRecovery(reports_, ask), ask);
  }

  std::vector<v1::NodeReport> reports_;
  uint64_t a_ = 0;
  uint64_t b_ = 0;
  Ids revived_;
};

TEST_F(RecoveryScenario, AVoterCountsThoughItAnsweredBeforeItHadTheArc) {
  v1::RecoverResponse early = Says(b_, {});
  early.mutable_arcs(0)->set_term(0);
  ASSERT_TRUE(Recover({{Says(a_, {a_, b_, kGone}), early}}).ok());
  EXPECT_THAT(revived_, IsEmpty());
}

TEST_F(RecoveryScenario, AnArcThatOnlyLooksLostWhileItMovesIsLeftAlone) {
  const Answers moving = {Says(a_, {a_, kGone}, {b_})};
  const Answers moved = {Says(a_, {a_, b_, kGone}), Says(b_, {a_, b_, kGone})};
  ASSERT_TRUE(Recover({moving, moving, moved}).ok());
  EXPECT_THAT(revived_, IsEmpty());
}

TEST_F(RecoveryScenario, AVoterThatHasForgottenTheArcMakesNoMajority) {
  const auto plan = Recover({{Says(a_, {a_, b_, kGone}), Says(b_, {})}});
  ASSERT_TRUE(plan.ok());
  EXPECT_THAT(revived_, ElementsAre(a_));
  EXPECT_EQ(plan->revivals.at(0).source, RecoveryPlan::Source::kOldCopy);
}

TEST_F(RecoveryScenario, AVoterThatNoSurvivorCanDescribeIsShutOut) {
  const auto plan = Recover({{Says(a_, {a_, kGone})}});
  ASSERT_TRUE(plan.ok());
  EXPECT_THAT(plan->lost_nodes, Contains(Property(&Descriptor::id, kGone)));
}

TEST_F(RecoveryScenario, ANodeThatJoinsMeanwhileIsNotTakenForLost) {
  constexpr uint64_t kJoiner = 3;
  const auto plan =
      Recover({{Says(a_, {a_, kGone, kAlsoGone})}, {Says(a_, {a_, kGone, kAlsoGone}, {kJoiner})}});
  EXPECT_TRUE(absl::IsUnavailable(plan.status()));
  EXPECT_THAT(revived_, IsEmpty());
}

TEST_F(RecoveryScenario, ALeaderThatChangedItsViewSinceThePlanIsStillRevived) {
  Machine& leader = Holder(0, true);
  Holder(0, false).Crash();
  const Position key = cluster_.partitioner.PositionOf(Workload::Key(0));
  const auto fragment = [&] { return &leader.member()->replicator().fragments().At(key); };
  v1::RecoverRequest request;
  request.set_node_id(Raw(leader.id()));
  v1::ArcState& revival = *request.add_revivals();
  revival.set_begin(fragment()->arc.begin);
  revival.set_end(fragment()->arc.end);
  revival.set_term(fragment()->term + 100);
  revival.set_stamp(fragment()->view.stamp.raw() - 1);
  revival.add_voters(Raw(leader.id()));
  leader.Later({}, [&] { leader.member()->Recover(request, [](const auto&) {}); });
  cluster_.scheduler.RunFor(seconds(3));
  EXPECT_TRUE(Put(leader, 0));
}

TEST_F(NodeScenario, ALeaverThatAloneSurvivesServesUntilNewNodesTakeItsKeys) {
  FormRing(4);
  invariants_.ExcuseLosses();
  Machine& leaver = cluster_.machines[0];
  bool leaving = false;
  leaver.Later({},
               [&] { leaver.member()->Leave(false, [&](const auto& s) { leaving = s.ok(); }); });
  ASSERT_TRUE(cluster_.scheduler.RunUntil(seconds(5), [&] { return leaving; }));
  for (size_t i = 1; i < 4; ++i) cluster_.machines[i].Crash();
  cluster_.scheduler.RunFor(seconds(3));
  ASSERT_TRUE(Recover(cluster_, 1).ok());
  PutAll();

  for (size_t i = 0; i < 3; ++i) Join();
  Settle();
  EXPECT_TRUE(leaver.has_left());
  workload_.ReadAll();
}

TEST_F(NodeScenario, ANodeThatWasRemovedBeforeItHeardOfItsAdmissionStops) {
  FormRing(3);
  bool admitted = false;
  cluster_.network.filter = [&](size_t, size_t, const peer::Packet& packet) {
    admitted = admitted || packet.admission().verdict() == peer::Admission::ADMITTED;
    return packet.has_admission() ? Duration(seconds(1000)) : Duration();
  };
  Machine& joiner = Join();
  ASSERT_TRUE(cluster_.scheduler.RunUntil(seconds(5), [&] { return admitted; }));
  joiner.Crash();
  cluster_.network.filter = [](auto&&...) { return Duration(); };
  cluster_.scheduler.RunFor(seconds(5));

  Machine& seed = cluster_.machines[0];
  v1::ChangeRequest removal;
  removal.mutable_remove()->set_node_id(Raw(joiner.id()));
  absl::Status removed = absl::UnknownError("no answer");
  seed.Later({}, [&] { seed.member()->Change(removal, [&](const auto& s) { removed = s; }); });
  cluster_.scheduler.RunFor(seconds(2));
  ASSERT_TRUE(removed.ok()) << removed;

  joiner.Start();
  ASSERT_TRUE(cluster_.scheduler.RunUntil(seconds(5), [&] { return !joiner.running(); }));
  EXPECT_THAT(joiner.exit()->ToString(), testing::HasSubstr("was removed"));
}

}  // namespace
}  // namespace chord::sim
