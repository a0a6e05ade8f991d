#include <csignal>

#include "absl/strings/str_split.h"
#include "node/ring/limits.h"
#include "node/rpc/address.h"
#include "tests/e2e/test_ring.h"
#include "tests/support/files.h"

namespace chord {
namespace {

using CliTest = RingTest;

std::multiset<std::string> Lines(const std::string& text) {
  return absl::StrSplit(text, '\n', absl::SkipEmpty());
}

TEST_F(CliTest, KeyCommandsHaveTheirExitStatuses) {
  FormRing(3);
  const TestNode& node = nodes_[1];
  EXPECT_EQ(Chord(node, {"get", "k"}).status, 1);
  EXPECT_EQ(Chord(node, {"put", "k", "[a,b]", "--if-absent"}).status, 0);
  EXPECT_EQ(Chord(node, {"put", "k", "other", "--if-absent"}).status, 1);
  EXPECT_EQ(Chord(node, {"get", "k"}).out, "[a,b]");

  const std::string revision = ChordJson(node, {"get", "k"})["revision"];
  const std::string bytes("\xff\0\n", 3);
  EXPECT_EQ(Chord(node, {"put", "k", "--if-revision", revision}, bytes).status, 0);
  EXPECT_EQ(Chord(node, {"put", "k", "late", "--if-revision", revision}).status, 1);
  EXPECT_EQ(Chord(node, {"get", "k"}).out, bytes);
  EXPECT_EQ(ChordJson(node, {"get", "k"})["value_base64"], "/wAK");

  EXPECT_EQ(Chord(node, {"del", "k"}).status, 0);
  EXPECT_EQ(Chord(node, {"del", "k"}).status, 1);
  EXPECT_EQ(Chord(node, {"put"}).status, 2);
  EXPECT_EQ(Chord(Prepare(), {"get", "k", "--timeout", "200ms"}).status, 3);
}

TEST_F(CliTest, KeysAndValuesAreJustText) {
  FormRing(1);
  for (const char* text :
       {"", "get", "status", "a b", "$(x) {}", "-5", "--json", "[]", "'q'", "%%", "++"}) {
    ASSERT_EQ(Chord(nodes_[0], {"put", "--", text, text}, "standard input").status, 0) << text;
    EXPECT_EQ(Chord(nodes_[0], {"get", "--", text}).out, text);
  }
  for (const char* text : {"", "get", "status", "-5", "[]", "{}", "++", "-"}) {
    ASSERT_EQ(Chord(nodes_[0], {"put", text, text}, "standard input").status, 0) << text;
    EXPECT_EQ(ChordJson(nodes_[0], {"get", text})["value"], text);
  }
}

TEST_F(CliTest, TheNodeMayComeFromTheEnvironmentOrFollowTheCommand) {
  FormRing(1);
  const std::string nodes = NewLoopbackAddress() + "," + nodes_[0].address;
  EXPECT_EQ(Run({"env", "CHORD_NODE=" + nodes, kChord, "put", "k", "v"}).status, 0);
  EXPECT_EQ(Run({kChord, "get", "--node", nodes, "k"}).out, "v");
  EXPECT_THAT(Run({kChord, "leave", "--node", nodes}).err, HasSubstr("exactly one node"));
  EXPECT_EQ(Run({"env", "CHORD_NODE=typo", kChord, "get", "k"}).status, 2);
}

TEST_F(CliTest, AnOversizedKeyOrValueIsRefused) {
  FormRing(1);
  const Output key = Chord(nodes_[0], {"put", std::string(kMaxKeyBytes + 1, 'k'), "v"});
  EXPECT_EQ(key.status, 2);
  EXPECT_THAT(key.err, HasSubstr("64 KiB"));
  const Output value = Chord(nodes_[0], {"put", "k"}, std::string(kMaxValueBytes + 1, 'v'));
  EXPECT_EQ(value.status, 2);
  EXPECT_THAT(value.err, HasSubstr("16 MiB"));
  ExpectContents(1);
}

TEST_F(CliTest, ExportGivesBackWhatWasImported) {
  FormRing(3);
  std::string lines = "{\"key_base64\":\"/w==\",\"value_base64\":\"/gA=\"}\n";
  for (int i = 0; i < 20000; ++i)
    lines += json{{"key", std::to_string(i)}, {"value", "é\n"}}.dump() + "\n";
  const std::string overwritten =
      "{\"key\":\"1\",\"value\":\"old\"}\n{\"key\":\"19999\",\"value\":\"old\"}\n";
  EXPECT_EQ(Chord(nodes_[0], {"import", "-"}, overwritten + lines).out, "imported 20003 entries\n");
  EXPECT_TRUE(Lines(Chord(nodes_[1], {"export"}).out) == Lines(lines));
}

TEST_F(CliTest, AFileWithABadLineImportsNothing) {
  FormRing(1);
  const std::string file = scratch_.path() / "keys.jsonl";
  WriteFile(file, "{\"key\":\"a\",\"value\":\"1\"}\n{\"key\":\"b\"}\n");
  const Output output = Chord(nodes_[0], {"import", file});
  EXPECT_EQ(output.status, 2);
  EXPECT_THAT(output.err, HasSubstr("line 2"));
  EXPECT_THAT(Chord(nodes_[0], {"import", file + ".missing"}).err, HasSubstr("No such file"));
  ExpectContents(1);
}

TEST_F(CliTest, BenchChecksItsReadsAndCleansUp) {
  FormRing(3);
  Load(10);
  const json report = ChordJson(nodes_[0], {"bench", "--keys", "3000", "--duration", "200ms"});
  EXPECT_EQ(report["load"]["operations"], 3000);
  EXPECT_GT(report["read"]["operations"], 0);
  ExpectContents();
}

TEST_F(CliTest, LocalBringsItsDataBack) {
  // `local` takes neighbouring ports of 127.0.0.1.
  const auto free = [](int port) {
    return Address{"127.0.0.1", static_cast<uint16_t>(port)}.CheckFree().ok();
  };
  int port = 20000 + getpid() % 2000 * 4;
  while (!free(port) || !free(port + 1) || !free(port + 2) || !free(port + 3)) port += 4;
  const TestNode first{.address = "127.0.0.1:" + std::to_string(port)};
  const TestNode last{.address = "127.0.0.1:" + std::to_string(port + 3)};
  const Args command = {kChord,    "local",
                        "--nodes", "4",
                        "--port",  std::to_string(port),
                        "--dir",   scratch_.path() / "local ring"};

  for (int run = 0; run < 2; ++run) {
    const std::string log = scratch_.path() / std::to_string(run);
    Process local = *Process::Start(command, {.output = log, .errors = log});
    EXPECT_TRUE(Eventually([&] { return ReadFile(log).contains("Ctrl-C"); })) << ReadFile(log);
    if (run == 0) {
      EXPECT_EQ(Chord(first, {"put", "greeting", "hello"}).status, 0);
      EXPECT_THAT(Run(command).err, HasSubstr("Address already in use"));
      ChordJson(last, {"leave"});
    } else {
      EXPECT_EQ(Chord(last, {"get", "greeting"}).out, "hello");
    }
    local.Signal(SIGINT);
    EXPECT_EQ(local.Wait(60s), 0);
    EXPECT_TRUE(free(port));
  }
}

}  // namespace
}  // namespace chord
