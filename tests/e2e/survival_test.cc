// 100,000 keys come through each change of the ring, with exactly three copies at the end.
#include <csignal>

#include "absl/strings/str_join.h"
#include "tests/e2e/test_ring.h"

namespace chord {
namespace {

class SurvivalTest : public RingTest {
 protected:
  void FormLoadedRing(size_t nodes, const Args& flags = {}) {
    FormRing(nodes, flags);
    Load(100000);
  }

  void DeleteEveryThirdKey() {
    std::vector<Op> ops;
    int seen = 0;
    for (const auto& [key, value] : contents_) {
      if (seen++ % 3 == 0) ops.push_back(Op::Delete(key));
    }
    for (const Op& op : ops) contents_.erase(op.key);
    for (const OpResult& result : NewClient()->RunBatch(ops))
      ASSERT_TRUE(result.status.ok()) << result.status;
  }

  int NodesThatAre(const std::string& state) {
    const json nodes = Status()["nodes"];
    return static_cast<int>(
        absl::c_count_if(nodes, [&](const json& n) { return n["state"] == state; }));
  }
};

TEST_F(SurvivalTest, ThreeJoinsAtOnceFailNoRequest) {
  FormLoadedRing(3);
  Traffic traffic(NewClient());
  for (int i = 0; i < 3; ++i) Join();
  WaitFor(6);
  EXPECT_EQ(traffic.Stop(), 0);
  ExpectContents();
}

TEST_F(SurvivalTest, ALeaveFailsNoRequest) {
  FormLoadedRing(4);
  Traffic traffic(NewClient());
  ChordJson(nodes_[0], {"leave"});
  EXPECT_EQ(nodes_[0].process->Wait(60s), 0);
  nodes_[0].ExpectRefusal("has left its ring");
  WaitFor(3);
  EXPECT_EQ(traffic.Stop(), 0);
  EXPECT_EQ(Status()["nodes"].size(), 3U);
  ExpectContents();
}

TEST_F(SurvivalTest, ALeaveThatIsHeldUpSaysSoAndGoesOnAfterARestart) {
  FormLoadedRing(4, {"--repair-after", "1h"});
  nodes_[3].Kill();
  const Output stuck = Chord(nodes_[0], {"leave", "--timeout", "2s"});
  EXPECT_EQ(stuck.status, 4);
  EXPECT_THAT(stuck.err, HasSubstr("stopped making progress"));
  nodes_[0].Kill();
  nodes_[0].Start();
  nodes_[3].Start();
  EXPECT_EQ(nodes_[0].process->Wait(120s), 0);
  nodes_[0].Kill();
  WaitFor(3);
  ExpectContents();
}

TEST_F(SurvivalTest, ARollingRestartFailsNoRequestAndMovesNoData) {
  FormLoadedRing(4);
  const json before = Status()["nodes"];
  Traffic traffic(NewClient());
  for (TestNode& node : nodes_) {
    node.Stop();
    node.Start();
    WaitFor(4);
  }
  EXPECT_EQ(traffic.Stop(), 0);
  ExpectContents();
  EXPECT_EQ(Status()["nodes"], before);
}

TEST_F(SurvivalTest, AKilledNodesReplicasAreRebuiltAfterTheWait) {
  FormLoadedRing(4, {"--repair-after", "2s"});
  Traffic traffic(NewClient());
  nodes_[1].Kill();
  WaitFor(3);
  traffic.Stop();
  EXPECT_EQ(NodesThatAre("dead"), 1);
  ExpectContents();
}

TEST_F(SurvivalTest, ANodeThatIsOnlyDownKeepsItsPlace) {
  FormLoadedRing(4, {"--repair-after", "1h"});
  const uint64_t its_copies = Status()["nodes"][1]["replica_keys"];
  nodes_[1].Kill();
  ExpectContents(0);
  EXPECT_EQ(Chord(nodes_[0], {"status"}).status, 1);
  EXPECT_EQ(NodesThatAre("down"), 1);
  EXPECT_EQ(Total("replica_keys"), 3 * contents_.size() - its_copies);
}

TEST_F(SurvivalTest, KeysStayAvailableWhileANodeHangs) {
  FormLoadedRing(3);
  nodes_[2].process->Signal(SIGSTOP);
  ExpectContents(0);
  DeleteEveryThirdKey();
  nodes_[2].process->Signal(SIGCONT);
  WaitFor(3);
  ExpectContents();
}

TEST_F(SurvivalTest, AllNodesAreKilled) {
  FormLoadedRing(4);
  for (TestNode& node : nodes_) node.process->Signal(SIGKILL);
  for (TestNode& node : nodes_) node.Kill();
  for (TestNode& node : nodes_) node.Start();
  WaitFor(4);
  ExpectContents();
}

TEST_F(SurvivalTest, ANodeReturnsAfterMissingDeletes) {
  FormLoadedRing(3);
  nodes_[2].Kill();
  ExpectContents(0);
  DeleteEveryThirdKey();
  EXPECT_GT(Total("tombstones"), 0U);
  nodes_[2].Start();
  WaitFor(3);
  ExpectContents();
}

TEST_F(SurvivalTest, ANodeReturnsAfterItsKeysWereMovedDeletedAndPurged) {
  FormLoadedRing(4, {"--repair-after", "1s"});
  nodes_[2].Kill();
  WaitFor(3);
  DeleteEveryThirdKey();
  ExpectContents();
  nodes_[2].Start();
  WaitFor(4);
  ExpectContents();
}

TEST_F(SurvivalTest, AWipedFounderComesBackOnItsOldAddress) {
  FormLoadedRing(3, {"--repair-after", "2s"});
  TestNode& founder = nodes_[0];
  founder.Kill();
  std::filesystem::remove_all(founder.dir);
  founder.Start();
  EXPECT_TRUE(Eventually([&] { return founder.Log().contains("was wiped"); }));
  const Output get = Chord(founder, {"get", "key 1", "--timeout", "300ms"});
  EXPECT_EQ(get.status, 3);
  EXPECT_THAT(get.err, HasSubstr("no ring"));

  founder.Stop();
  founder.join = founder.address + "," + nodes_[1].address;
  founder.Start();
  EXPECT_EQ(Chord(founder, {"init"}).status, 3);
  WaitFor(3);
  ExpectContents();
}

TEST_F(SurvivalTest, AllNodesRestartOnNewAddressesInAnyOrder) {
  FormLoadedRing(4);
  for (const std::vector<int>& order : {std::vector{3, 1, 0, 2}, std::vector{2, 3, 1, 0}}) {
    Args addresses;
    for (TestNode& node : nodes_) {
      order[0] == 3 ? node.Kill() : node.Stop();
      addresses.push_back(node.address = NewLoopbackAddress());
    }
    for (const int index : order) {
      // The second time, the only seed is the node that starts last.
      nodes_[index].join = order[0] == 3 ? absl::StrJoin(addresses, ",") : addresses[0];
      nodes_[index].Start();
      ChordJson(nodes_[index], {"fingers"});
    }
    WaitFor(4);
    ExpectContents();
  }
}

TEST_F(SurvivalTest, AllNodesSwapAddresses) {
  FormLoadedRing(3);
  for (TestNode& node : nodes_) node.Kill();
  std::swap(nodes_[0].address, nodes_[1].address);
  std::swap(nodes_[1].address, nodes_[2].address);
  for (TestNode& node : nodes_) {
    node.join = nodes_[0].address + "," + nodes_[1].address;
    node.Start();
  }
  WaitFor(3);
  ExpectContents();
}

TEST_F(SurvivalTest, DataMayBeFarLargerThanTheCache) {
  const Args flags = {"--cache-size", "4MiB"};
  FormRing(3, flags);
  Load(100000, 600);
  Join(flags);
  WaitFor(4);
  ExpectContents();
}

}  // namespace
}  // namespace chord
