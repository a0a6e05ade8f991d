// How nodes enter the ring and keep track of each other.
#include "tests/core/node_scenario.h"

namespace chord::sim {
namespace {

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

class UnheardLeaveScenario : public NodeScenario {
 protected:
  // Its write to the register is applied, but no answer reaches it.
  void LoseTheAnswerToALeave() {
    FormRing(4);
    leaver_ = &*absl::c_find_if(cluster_.machines, [](Machine& machine) {
      const auto& fragments = machine.member()->replicator().fragments();
      return fragments.At(Registry::RegisterPosition()).leader() == nullptr;
    });
    cluster_.on_put = [this](Machine&, const Record& record) {
      written_ = written_ || record.position() == Registry::RegisterPosition();
    };
    cluster_.network.filter = [this](size_t, size_t to, const peer::Packet&) {
      return written_ && to == leaver_->index() ? std::nullopt : std::optional(Duration());
    };
    leaver_->Later({}, [this] { leaver_->member()->Leave(false, [](const absl::Status&) {}); });
    ASSERT_TRUE(cluster_.scheduler.RunUntil(seconds(1), [this] { return written_; }));
  }

  // Only a node that the register lists as a member can take a new weight.
  void ExpectAFullMember() {
    cluster_.network.filter = nullptr;
    Settle();
    v1::ChangeRequest change;
    change.set_weight(0.5);
    absl::Status status = absl::UnknownError("no answer");
    leaver_->Later({},
                   [&] { leaver_->member()->Change(change, [&](const auto& s) { status = s; }); });
    cluster_.scheduler.RunFor(seconds(5));
    EXPECT_TRUE(status.ok()) << status;
  }

  Machine* leaver_ = nullptr;
  bool written_ = false;
};

TEST_F(UnheardLeaveScenario, ANodeThatCrashesIsAFullMemberAgain) {
  LoseTheAnswerToALeave();
  leaver_->Crash();
  cluster_.scheduler.RunFor(seconds(1));
  leaver_->Start();
  ExpectAFullMember();
}

TEST_F(UnheardLeaveScenario, ANodeThatTimesOutIsAFullMemberAgain) {
  LoseTheAnswerToALeave();
  cluster_.scheduler.RunFor(seconds(10));
  ExpectAFullMember();
}

TEST_F(NodeScenario, ManyWhoJoinThroughSeveralSeedsAgreeOnTheirTokens) {
  options_.tokens.count = 2;
  FormRing(3);
  while (cluster_.machines.size() < 14) Join();
  Settle();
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

TEST_F(NodeScenario, ANodeThatIsSayingItsLastGoodbyeJoinsNoView) {
  FormRing(4);
  Machine& leaver = cluster_.machines[3];
  peer::Packet late;
  cluster_.network.filter = [&](size_t from, size_t to, const peer::Packet& packet) {
    if (from == 0 && to == leaver.index()) late = packet;
    return Duration();
  };
  leaver.Later({}, [&] { leaver.member()->Leave(false, [](const auto&) {}); });
  ASSERT_TRUE(
      cluster_.scheduler.RunUntil(seconds(20), [&] { return leaver.member()->has_left(); }));
  cluster_.network.filter = [](auto&&...) { return Duration(); };

  // From a leader that hasn't heard of the leave.
  late.set_serial(late.serial() + 1000);
  late.clear_replication();
  peer::Claim& claim = *late.mutable_replication()->mutable_append()->add_claims();
  const View view{
      .voters = {cluster_.machines[0].id()}, .learners = {leaver.id()}, .stamp = Stamp(1000, 1)};
  Encode(Arc::WholeRing(), claim.mutable_arc());
  Encode(view, claim.mutable_view());
  claim.set_stamp(view.stamp.raw());
  leaver.node()->Receive(late);
  EXPECT_EQ(leaver.member()->LeaveProgress().arcs_left(), 0U);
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
