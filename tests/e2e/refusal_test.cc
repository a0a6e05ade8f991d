// Mistakes are refused with their cause, and do no harm.
#include <csignal>

#include "tests/e2e/test_ring.h"
#include "tests/support/files.h"

namespace chord {
namespace {

namespace fs = std::filesystem;

class RefusalTest : public RingTest {
 protected:
  void FormLoadedRing() {
    FormRing(3, {"--repair-after", "2s"});
    Load(1000);
  }

  void ExpectNoHarm() {
    WaitFor(3);
    ExpectContents();
  }

  void RejoinAfresh(TestNode& node) {
    fs::remove_all(node.dir);
    node.Start();
    ExpectNoHarm();
  }
};

TEST_F(RefusalTest, APortOrDirectoryInUse) {
  FormLoadedRing();
  TestNode& same_port = Prepare();
  same_port.address = nodes_[1].address;
  same_port.ExpectRefusal("Address already in use");
  TestNode& same_dir = Prepare();
  same_dir.dir = nodes_[1].dir;
  same_dir.ExpectRefusal("is in use by another chordd");
  ExpectNoHarm();
}

TEST_F(RefusalTest, ACopyOfARunningNodesDirectory) {
  FormLoadedRing();
  Traffic traffic(NewClient());
  TestNode& copy = Prepare();
  nodes_[1].process->Signal(SIGSTOP);
  CopyTree(nodes_[1].dir, copy.dir);
  nodes_[1].process->Signal(SIGCONT);
  copy.ExpectRefusal("already running at " + nodes_[1].address);
  EXPECT_EQ(traffic.Stop(), 0);
  ExpectNoHarm();
}

TEST_F(RefusalTest, ACopyOfTheOnlyNode) {
  FormRing(1);
  TestNode& copy = Prepare();
  copy.join.clear();
  CopyTree(nodes_[0].dir, copy.dir);
  copy.ExpectRefusal("already running at " + nodes_[0].address);
  WaitFor(1);
}

TEST_F(RefusalTest, ACopyFromBeforeTheLastRun) {
  FormLoadedRing();
  TestNode& node = nodes_[2];
  const fs::path backup = scratch_.path() / "backup";
  node.Stop();
  CopyTree(node.dir, backup);
  node.Start();
  ExpectNoHarm();
  node.Stop();

  CopyTree(backup, node.dir);
  node.ExpectRefusal("outdated copy");
  node.ExpectRefusal("Empty the directory and join afresh");
  RejoinAfresh(node);
}

TEST_F(RefusalTest, ACopyFromEarlierInTheLastRunEvenAfterAllHaveRestarted) {
  FormLoadedRing();
  TestNode& copy = Prepare();
  nodes_[2].process->Signal(SIGSTOP);
  CopyTree(nodes_[2].dir, copy.dir);
  nodes_[2].process->Signal(SIGCONT);
  Load(2000);
  ExpectNoHarm();
  for (const int index : {2, 1, 0}) nodes_[index].Stop();
  for (const int index : {0, 1}) nodes_[index].Start();
  ExpectContents(0);

  copy.ExpectRefusal("outdated copy");
  nodes_[2].Start();
  ExpectNoHarm();
}

TEST_F(RefusalTest, ANodeOfAnotherRingOnAReusedAddress) {
  FormLoadedRing();
  TestNode& stranger = Found();
  ASSERT_EQ(Chord(stranger, {"put", "key 1", "of the other ring"}).status, 0);
  stranger.Stop();
  const std::unique_ptr<Client> client = NewClient();
  for (const auto& [key, value] : contents_) ASSERT_EQ(client->Get(key).value, value);

  nodes_[2].Stop();
  stranger.address = nodes_[2].address;
  stranger.Start();
  EXPECT_TRUE(Eventually([&] { return nodes_[0].Log().contains("another ring"); }));
  // This client's map still has the old node there.
  for (const auto& [key, value] : contents_) ASSERT_EQ(client->Get(key).value, value);
  EXPECT_EQ(Chord(stranger, {"export"}).out,
            "{\"key\":\"key 1\",\"value\":\"of the other ring\"}\n");

  stranger.Stop();
  stranger.join = nodes_[0].address;
  stranger.ExpectRefusal("belongs to another ring");
  nodes_[2].Start();
  ExpectNoHarm();
}

TEST_F(RefusalTest, ATokenThatIsTakenOrOffTheRing) {
  TestNode& founder = Join({"--tokens", "5,40"});
  const Output init = Chord(founder, {"init", "--bits", "5"});
  EXPECT_EQ(init.status, 2);
  EXPECT_THAT(init.err, HasSubstr("token 40 is off the ring"));
  founder.Stop();
  founder.flags = {"--tokens", "5"};
  founder.Start();
  ChordJson(founder, {"init", "--bits", "5"});

  Prepare({"--tokens", "14,5"}).ExpectRefusal("token 5 is taken by node");
  Prepare({"--tokens", "32"}).ExpectRefusal("token 32 is off the ring");
  Prepare().ExpectRefusal("128 tokens don't fit");

  // Of two that want one token at once, exactly one gets it.
  TestNode& first = Join({"--tokens", "14"});
  TestNode& second = Join({"--tokens", "14"});
  ASSERT_TRUE(Eventually([&] { return first.process->Poll() || second.process->Poll(); }));
  TestNode& loser = first.process->Poll() ? first : second;
  EXPECT_THAT(loser.Log(), HasSubstr("token 14 is taken"));
  loser.Kill();
  WaitFor(2);
  EXPECT_EQ(Status()["nodes"].size(), 2U);
}

TEST_F(RefusalTest, ASecondInit) {
  TestNode& first = Prepare();
  TestNode& second = Prepare();
  first.join = second.join = first.address + "," + second.address;
  first.Start();
  EXPECT_THAT(Chord(first, {"init"}).err, HasSubstr("can't reach " + second.address));
  ChordJson(first, {"init", "--force"});
  EXPECT_THAT(Chord(first, {"init"}).err, HasSubstr("already belongs to ring"));
  second.Start();
  EXPECT_EQ(Chord(second, {"init", "--force"}).status, 3);
  WaitFor(2);
}

// Each is refused before the node listens anywhere.
TEST_F(RefusalTest, FlagsThatAreUnsafeOrMakeNoSense) {
  TestNode& node = Prepare();
  const std::vector<std::pair<Args, std::string>> cases = {
      {{"--advertise", "0.0.0.0:7400"}, "wildcard"},
      {{"--join", "nowhere"}, "not HOST:PORT"},
      {{"--tokens", "-1"}, "--tokens"},
      {{"--weight", "0"}, "--weight"},
      {{"--repair-after", "60"}, "such as 500ms"},
      {{"--cache-size", "lots"}, "--cache-size"},
  };
  for (const auto& [flags, cause] : cases) {
    node.flags = flags;
    node.ExpectRefusal(cause);
  }
  node.flags = {};
  node.address = "0.0.0.0:7400";
  node.ExpectRefusal("--insecure");
  EXPECT_FALSE(fs::exists(node.dir));
}

TEST_F(RefusalTest, ATornJournalOpensWhole) {
  FormRing(1);
  Load(1000);
  nodes_[0].Kill();
  const fs::path journal = LastJournal(nodes_[0].dir);
  std::string bytes = ReadFile(journal);
  bytes.erase(bytes.find_last_not_of('\0') + 1);
  WriteFile(journal, bytes + std::string(64, '\0') + "the start of a frame that was never synced");
  nodes_[0].Start();
  WaitFor(1);
  ExpectContents(1);
}

TEST_F(RefusalTest, AJournalThatIsDamagedEarlier) {
  FormLoadedRing();
  TestNode& node = nodes_[2];
  ASSERT_EQ(Chord(node, {"put", "last", contents_["last"] = "write"}).status, 0);
  WaitFor(3);
  node.Kill();
  const fs::path journal = LastJournal(node.dir);
  std::string bytes = ReadFile(journal);
  bytes[bytes.find("key 500")] = 'K';
  WriteFile(journal, bytes);
  // Without this file, it can't rebuild itself.
  fs::remove(node.dir / "LIFELINE");
  node.ExpectRefusal("is damaged");
  node.ExpectRefusal("is damaged");
  RejoinAfresh(node);
}

TEST_F(RefusalTest, DataIsPrivateToItsOwner) {
  FormRing(1);
  EXPECT_EQ(fs::status(nodes_[0].dir).permissions(), fs::perms::owner_all);
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(nodes_[0].dir)) {
    EXPECT_EQ(entry.status().permissions() & ~fs::perms::owner_all, fs::perms::none) << entry;
  }
}

}  // namespace
}  // namespace chord
