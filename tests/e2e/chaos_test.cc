#include "tests/e2e/test_ring.h"
#include "tests/support/files.h"

namespace chord {
namespace {

using ChaosTest = RingTest;

constexpr const char* kChaos = CHORD_BIN_DIR "/chord-chaos";

TEST_F(ChaosTest, AShortRunOfMixedFaultsPasses) {
  const std::filesystem::path out = scratch_.path() / "out";
  const Output run = Run({kChaos, "run", "--seed", "1", "--duration", "45s", "--out", out});
  ASSERT_EQ(run.status, 0) << run.out << run.err;
  EXPECT_THAT(ReadFile(out / "report.html"), HasSubstr("passed: "));
  EXPECT_THAT(run.out,
              testing::ContainsRegex("checked: [0-9]+ Redis commands, [0-9]+ increments, [0-9]+ "
                                     "library operations, [0-9]+ scans, [0-9]+ watched changes"));
  EXPECT_EQ(Run({kChaos, "check", out / "history.jsonl"}).status, 0);

  // The same history, with an acknowledged write gone.
  const std::string history = ReadFile(out / "history.jsonl");
  const size_t write = history.find(R"("op":"write","key":"once-0","result":"ok")");
  ASSERT_NE(write, std::string::npos);
  WriteFile(
      out / "lost.jsonl",
      history +
          R"({"client":0,"start":9000000000,"end":9000000001,"op":"read","key":"once-0","result":"ok"})");
  const Output lost = Run({kChaos, "check", out / "lost.jsonl"});
  EXPECT_EQ(lost.status, 1);
  EXPECT_THAT(lost.out, HasSubstr("read \"once-0\" as nothing"));
  EXPECT_EQ(Run({kChaos, "check", "--format", "jepsen-log", out / "report.html"}).status, 2);
}

TEST_F(ChaosTest, APartitionReallyCutsNodesOff) {
  const std::filesystem::path out = scratch_.path() / "out";
  const Output run = Run({kChaos, "run", "--faults", "partition", "--partitioner", "ordered",
                          "--nodes", "3", "--duration", "10s", "--out", out});
  ASSERT_EQ(run.status, 0) << run.out << run.err;
  EXPECT_THAT(ReadFile(out / "node-1.log") + ReadFile(out / "node-2.log"), HasSubstr("is down"));
}

}  // namespace
}  // namespace chord
