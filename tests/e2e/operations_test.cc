// Deadlines, increments, conditions, stale reads, scans and watches, through the client and
// `chord`.
#include <csignal>

#include "absl/strings/str_split.h"
#include "tests/e2e/test_ring.h"

namespace chord {
namespace {

using testing::ElementsAre;
using testing::UnorderedElementsAre;

class OperationsTest : public RingTest {
 protected:
  TestNode& OwnerOf(const std::string& key) {
    const std::string owner = ChordJson(Running(), {"lookup", key})["owner"]["address"];
    return *absl::c_find_if(nodes_, [&](const TestNode& node) { return node.address == owner; });
  }

  std::vector<std::string> Lines(const Args& args) {
    const Output output = Chord(Running(), args);
    EXPECT_EQ(output.status, 0) << output.err;
    return absl::StrSplit(output.out, '\n', absl::SkipEmpty());
  }
};

TEST_F(OperationsTest, ADeadlineSurvivesIncrementsFailoverHandoverAndRestart) {
  FormRing(4);
  const auto client = NewClient();
  const OpResult first = client->Run(Op::Increment("n", 5).ExpiringIn(1h));
  ASSERT_GT(first.expires_at_ms, 0);
  int64_t sum = 5;
  uint64_t revision = first.revision;
  const auto increment = [&] {
    ASSERT_TRUE(client->Get("n").status.ok());
    const OpResult result = client->Run(Op::Increment("n", -1).ExpiringIn(1ms));
    EXPECT_EQ(result.sum, --sum) << result.status;
    EXPECT_EQ(result.expires_at_ms, first.expires_at_ms);
    EXPECT_GT(result.revision, std::exchange(revision, result.revision));
  };
  increment();
  TestNode& owner = OwnerOf("n");
  owner.Kill();
  increment();
  owner.Start();
  WaitFor(4);
  increment();
  for (TestNode& node : nodes_) node.Kill();
  for (TestNode& node : nodes_) node.Start();
  WaitFor(4);
  increment();

  EXPECT_EQ(client->Run(Op::Put("n", "x").KeepingDeadline()).expires_at_ms, first.expires_at_ms);
  EXPECT_TRUE(absl::IsInvalidArgument(client->Run(Op::Increment("n")).status));
  EXPECT_EQ(client->Run(Op::Expire("n")).expires_at_ms, 0);
  for (const Op& absurd :
       {Op::Put("n", "y").ExpiringIn(std::chrono::milliseconds::max()),
        Op::Expire("n").ExpiringIn(0ms), Op::Expire("n").ExpiringAt(INT64_MAX)}) {
    EXPECT_TRUE(absl::IsInvalidArgument(client->Run(absurd).status));
  }
  EXPECT_EQ(client->Get("n").value, "x");
}

TEST_F(OperationsTest, ALockThatExpiresFencesItsOldHolder) {
  FormRing(3);
  const auto client = NewClient();
  const auto take = [&](const std::string& who) {
    return client->Run(Op::Put("lock", who).IfAbsent().ExpiringIn(1h));
  };
  const uint64_t old_token = take("a").revision;
  EXPECT_TRUE(absl::IsFailedPrecondition(take("b").status));
  const auto watcher = client->Watch("lock");
  EXPECT_EQ(watcher->Next()->value, "a");
  EXPECT_TRUE(client->Run(Op::Expire("lock").IfValue("a").ExpiringIn(300ms)).status.ok());
  while (watcher->Next().value().exists) {
  }
  ASSERT_TRUE(Eventually([&] { return Total("tombstones") == 0; }));
  const uint64_t token = take("b").revision;
  EXPECT_GT(token, old_token);
  EXPECT_TRUE(
      absl::IsFailedPrecondition(client->Run(Op::Delete("lock").IfRevision(old_token)).status));
  EXPECT_TRUE(absl::IsFailedPrecondition(client->Run(Op::Delete("lock").IfValue("a")).status));
  EXPECT_TRUE(client->Run(Op::Delete("lock").IfRevision(token)).status.ok());
}

TEST_F(OperationsTest, AStaleReadNeedsNoMajorityButNeverInventsAMiss) {
  FormRing(3);
  ChordJson(nodes_[0], {"put", "kept", "1"});
  ChordJson(nodes_[0], {"put", "brief", "1", "--ttl", "2s"});
  WaitFor(3);
  nodes_[1].Kill();
  nodes_[2].Kill();
  const auto get = [&](const std::string& key) {
    return Chord(nodes_[0], {"get", key, "--stale", "--timeout", "500ms"});
  };
  EXPECT_EQ(get("kept").out, "1");
  EXPECT_EQ(Chord(nodes_[0], {"get", "kept", "--timeout", "500ms"}).status, 3);
  EXPECT_EQ(get("missing").status, 3);
  EXPECT_TRUE(Eventually([&] { return get("brief").status == 3; }));
}

TEST_F(OperationsTest, AWatchDeliversEveryChangeToAReaderThatKeepsUp) {
  FormRing(4);
  const auto client = NewClient();
  const auto watcher = client->Watch("k");
  EXPECT_FALSE(watcher->Next().value().exists);
  EXPECT_TRUE(absl::IsDeadlineExceeded(watcher->Next(5s).status()));
  std::vector<Op> ops;
  ops.reserve(300);
  for (int i = 0; i < 300; ++i)
    ops.push_back(i % 7 == 6 ? Op::Delete("k") : Op::Put("k", std::to_string(i)));
  const std::vector<OpResult> written = client->RunBatch(ops);
  for (size_t i = 0; i < ops.size(); ++i) {
    const KeyState state = watcher->Next().value();
    ASSERT_EQ(state.value, ops[i].value);
    ASSERT_EQ(state.exists ? state.revision : 0, written[i].revision);
  }
}

TEST_F(OperationsTest, AWatchFollowsItsKeyAndOutlivesItsNode) {
  FormRing(5);
  const auto client = NewClient();
  TestNode& owner = OwnerOf("k");
  const auto through_owner = *Client::Create({.nodes = {owner.address}, .timeout = 30s});
  const auto watcher = through_owner->Watch("k");
  uint64_t revision = watcher->Next().value().revision;
  const auto expect_change = [&](const std::string& value) {
    ASSERT_TRUE(Eventually([&] { return client->Put("k", value).status.ok(); }));
    for (KeyState state; state.value != value; revision = state.revision) {
      state = watcher->Next(60s).value();
      EXPECT_GT(state.revision, revision);
    }
  };
  expect_change("first");
  owner.process->Signal(SIGSTOP);
  expect_change("paused");
  owner.process->Signal(SIGCONT);
  WaitFor(5);
  expect_change("handed back");
  owner.Kill();
  expect_change("killed");
  TestNode& heir = OwnerOf("k");
  owner.Start();
  WaitFor(5);
  if (&heir != &owner) heir.Stop();
  expect_change("stopped");
}

TEST_F(OperationsTest, TheCommandLineHasThemAll) {
  FormRing(3);
  TestNode& node = nodes_[0];
  EXPECT_EQ(Chord(node, {"incr", "n"}).out, "1\n");
  EXPECT_EQ(Chord(node, {"incr", "n", "-11"}).out, "-10\n");
  EXPECT_EQ(Chord(node, {"incr", "n", "-9223372036854775808"}).status, 2);
  EXPECT_EQ(Chord(node, {"put", "n", "x", "--ttl", "9999999h"}).status, 2);
  EXPECT_EQ(Chord(node, {"put", "n", "x", "--if-value", "1"}).status, 1);
  EXPECT_EQ(Chord(node, {"put", "n", "x", "--if-value", "1", "--if-absent"}).status, 2);
  EXPECT_EQ(Chord(node, {"put", "n", "", "--if-value=-10"}).status, 0);
  EXPECT_EQ(Chord(node, {"del", "n", "--if-revision", "1"}).status, 1);
  EXPECT_EQ(Chord(node, {"expire", "missing", "1h"}).status, 1);
  const json deadline = ChordJson(node, {"expire", "n", "1h"})["expires_at_ms"];

  const std::string exported = Chord(node, {"export"}).out;
  EXPECT_FALSE(ChordJson(node, {"persist", "n"}).contains("expires_at_ms"));
  EXPECT_EQ(Chord(node, {"import", "-"}, exported).status, 0);
  EXPECT_EQ(ChordJson(node, {"get", "n"})["expires_at_ms"], deadline);
  EXPECT_EQ(ChordJson(node, {"watch", "n", "--count", "1"})["expires_at_ms"], deadline);
  EXPECT_THAT(Lines({"watch", "missing", "--count", "1"}), ElementsAre("0 missing"));

  for (const char* key : {"a1", "a2", "a3", "a\n\x1b", "b"}) ChordJson(node, {"put", key, "v"});
  EXPECT_THAT(Lines({"scan", "--prefix", "a"}),
              UnorderedElementsAre("a1", "a2", "a3", R"("a\n\x1b")"));
  EXPECT_THAT(Lines({"scan", "--from", "a2", "--to", "b"}), UnorderedElementsAre("a2", "a3"));
}

}  // namespace
}  // namespace chord
