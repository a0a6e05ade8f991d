// Weights, zones, ranges, buckets, previews and the pace of handover, on real processes.
#include "fmt/core.h"
#include "tests/e2e/test_ring.h"

namespace chord {
namespace {

class PlacementTest : public RingTest {
 protected:
  json Entry(const TestNode& node) {
    const json nodes = Status()["nodes"];
    return *absl::c_find_if(nodes,
                            [&](const json& entry) { return entry["address"] == node.address; });
  }

  double Share(const TestNode& node, const std::string& field) {
    return Entry(node)[field].get<double>() / static_cast<double>(contents_.size());
  }

  void Form(size_t nodes, const std::string& partitioner) {
    Found({}, {"--partitioner", partitioner});
    while (nodes_.size() < nodes) Join();
    WaitFor(nodes);
  }
};

TEST_F(PlacementTest, SharesFollowWeightsAsPreviewed) {
  FormRing(5);
  Load(60000);
  const json preview = ChordJson(nodes_[0], {"plan", "--join", "--weight", "2"});
  TestNode& heavy = Join({"--weight", "2"});
  WaitFor(6);
  EXPECT_NEAR(preview["keys_moved"].get<double>(), 2.0 / 7, 0.01);
  EXPECT_NEAR(Share(heavy, "keys"), preview["nodes"].back()["after"]["leads"].get<double>(), 0.01);
  EXPECT_NEAR(Share(heavy, "replica_keys"), 6.0 / 7, 0.03);

  Traffic traffic(NewClient());
  ChordJson(heavy, {"weight", "0.5"});
  WaitFor(6);
  EXPECT_EQ(traffic.Stop(), 0);
  heavy.Stop();
  heavy.Start();  // With the old flag, which must not undo that.
  WaitFor(6);
  EXPECT_NEAR(Share(heavy, "keys"), 0.5 / 5.5, 0.01);

  heavy.Stop();
  heavy.flags = {"--weight", "1"};
  heavy.Start();
  WaitFor(6);
  EXPECT_EQ(Entry(heavy)["tokens"], 128);
  EXPECT_NEAR(ChordJson(heavy, {"plan", "--leave", Entry(heavy)["id"]})["keys_moved"].get<double>(),
              1.0 / 6, 0.05);
  EXPECT_EQ(Chord(heavy, {"weight", "0"}).status, 2);
  ExpectContents();
}

TEST_F(PlacementTest, LosingAWholeZoneStopsNoKey) {
  Found({"--zone", "a"});
  for (const char* zone : {"a", "b", "b", "c", "c"}) Join({"--zone", zone});
  WaitFor(6);
  Load(5000);
  EXPECT_EQ(Status()["tolerates"], (json{{"nodes", 1}, {"zones", 1}}));
  EXPECT_EQ(Entry(nodes_[2])["zone"], "b");
  nodes_[0].Kill();
  nodes_[1].Kill();
  ExpectContents(0);
  Load(5000, 30);
  EXPECT_EQ(Status()["tolerates"], (json{{"nodes", 0}, {"zones", 0}}));
}

TEST_F(PlacementTest, OrderedRangesFollowTheData) {
  Form(6, "ordered");
  const auto client = NewClient();
  const auto key = [](int number) { return fmt::format("tenant/0000042/orders/{:07}", number); };
  const auto run = [&](int first, int last, bool put) {
    for (int i = first; i < last;) {
      std::vector<Op> ops;
      for (const int end = i + 1000; i < end; ++i) {
        ops.push_back(put ? Op::Put(key(i), contents_[key(i)] = "v") : Op::Delete(key(i)));
        if (!put) contents_.erase(key(i));
      }
      for (const OpResult& result : client->RunBatch(ops))
        ASSERT_TRUE(result.status.ok()) << result.status;
    }
    WaitFor(6);
    for (const TestNode& node : nodes_) EXPECT_LE(Share(node, "keys"), 1.25 / 6);
  };
  run(0, 200000, true);
  const absl::StatusOr<ScanPage> page =
      client->Scan("", {.from = key(99990), .to = key(104000), .limit = 10000});
  ASSERT_EQ(page->entries.size(), 4010U);
  EXPECT_EQ(page->next_cursor, "");
  for (int i = 0; i < 4010; ++i) ASSERT_EQ(page->entries[i].key, key(99990 + i));
  EXPECT_EQ(Chord(nodes_[1], {"scan", "--prefix", key(7)}).out, key(7) + "\n");

  run(0, 180000, false);
  const json shards = ChordJson(nodes_[2], {"shards"})["shards"];
  EXPECT_EQ(shards[0]["from"], "");
  EXPECT_GE(shards[2]["from"].get<std::string>(), key(180000));
  ExpectContents();
}

TEST_F(PlacementTest, ABucketMovesOnlineAndStaysPinned) {
  Form(5, "buckets:10");
  Load(10000);
  const auto shards = [&] { return ChordJson(nodes_[0], {"shards"})["shards"]; };
  ASSERT_EQ(shards().size(), 10U);
  const json id = Entry(nodes_[3])["id"];
  Traffic traffic(NewClient());
  for (int bucket = 0; bucket < 10; ++bucket)
    ChordJson(nodes_[1], {"move", std::to_string(bucket), id});
  Join();
  WaitFor(6);
  EXPECT_EQ(traffic.Stop(), 0);
  for (TestNode& node : nodes_) node.Kill();
  for (TestNode& node : nodes_) node.Start();
  WaitFor(6);
  EXPECT_EQ(Share(nodes_[3], "keys"), 1);
  for (const json& shard : shards()) EXPECT_EQ(shard["node"], id);

  EXPECT_EQ(Chord(nodes_[1], {"move", "10", id}).status, 2);
  EXPECT_EQ(Chord(nodes_[1], {"move", "1", "abc"}).status, 2);
  for (int bucket = 0; bucket < 10; ++bucket)
    ChordJson(nodes_[1], {"move", std::to_string(bucket), "auto"});
  WaitFor(6);
  EXPECT_LT(Share(nodes_[3], "keys"), 1);
  ExpectContents();
}

TEST_F(PlacementTest, HandoverCanBePausedAndThrottled) {
  FormRing(3);
  Load(20000, 1000);
  ChordJson(nodes_[1], {"handover", "pause"});
  WaitFor(3);
  const auto copied = [&] {
    return ChordJson(nodes_[0], {"handover"})["bytes_copied"].get<double>();
  };
  const double before = copied();
  TestNode& joiner = Join();
  const Output paused = Chord(nodes_[0], {"wait", "--nodes", "4", "--timeout", "3s"});
  EXPECT_EQ(paused.status, 1);
  EXPECT_THAT(paused.err, HasSubstr("paused"));
  EXPECT_EQ(copied(), before);
  ExpectContents(0);

  ChordJson(nodes_[0], {"handover", "--rate", "256KiB"});
  const auto started = std::chrono::steady_clock::now();
  ChordJson(nodes_[0], {"handover", "resume"});
  ASSERT_TRUE(Eventually([&] { return copied() - before > 3e6; }));
  const double bytes = copied() - before;
  const std::chrono::duration<double> took = std::chrono::steady_clock::now() - started;
  EXPECT_LT(bytes, 3 * (256 << 10) * (took.count() + 2));
  EXPECT_GT(Status()["handover"]["arcs_left"], 0);

  ChordJson(joiner, {"handover", "--rate", "0"});
  WaitFor(4);
  ExpectContents();
}

TEST_F(PlacementTest, APlanReadsKeysAsPeopleSaveThem) {
  const auto plan = [&](const std::string& keys) {
    return Run({kChord, "plan", "-", "--json"}, keys);
  };
  const Output clean = plan("a\nb c\nd\n");
  EXPECT_EQ(clean.Json()["keys"], 3);
  EXPECT_EQ(plan("\xEF\xBB\xBF"
                 "a\r\n\r\nb c\r\nd\r\na")
                .out,
            clean.out);
  EXPECT_EQ(plan(R"({"key":"a","value":""})"
                 "\n"
                 R"({"key":"b c","value":""})"
                 "\n"
                 R"({"key":"d","value":""})")
                .out,
            clean.out);
  EXPECT_THAT(plan({"a\0\n\0", 4}).err, HasSubstr("line 1: it is not text"));
  EXPECT_EQ(plan("").status, 2);
}

}  // namespace
}  // namespace chord
