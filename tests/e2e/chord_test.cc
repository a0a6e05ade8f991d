// Chord itself, on real processes.
#include <cmath>

#include "tests/e2e/test_ring.h"

namespace chord {
namespace {

class ChordTest : public RingTest {
 protected:
  void FormRingOf(int bits, const std::vector<int>& tokens) {
    Found({"--tokens", std::to_string(tokens[0])}, {"--bits", std::to_string(bits)});
    for (size_t i = 1; i < tokens.size(); ++i) Join({"--tokens", std::to_string(tokens[i])});
    WaitFor(tokens.size());
  }

  json Lookup(const TestNode& from, int id, const std::string& route = "best") {
    return ChordJson(from, {"lookup", "--id", std::to_string(id), "--route", route});
  }

  // By every route in turn, and from every node in turn.
  std::vector<int> Owners(int ids) {
    const Args routes = {"walk", "fingers", "successors", "best"};
    std::vector<int> owners;
    for (int id = 0; id < ids; ++id) {
      const json found = Lookup(nodes_[id % nodes_.size()], id, routes[id % routes.size()]);
      owners.push_back(std::stoi(found["owner"]["token"].get<std::string>()));
    }
    return owners;
  }
};

TEST_F(ChordTest, AJoinTakesOnlyItsOwnIds) {
  FormRingOf(5, {5, 14, 20, 25, 29});
  Load(2000);
  std::vector<int> expected;
  for (const auto& [ids, owner] : {std::pair{6, 5}, {9, 14}, {6, 20}, {5, 25}, {4, 29}, {2, 5}}) {
    expected.insert(expected.end(), ids, owner);
  }
  ASSERT_EQ(expected[28], 29);
  ASSERT_EQ(expected[30], 5);
  EXPECT_EQ(Owners(32), expected);
  const json before = Status()["nodes"];

  Join({"--tokens", "8"});
  WaitFor(6);
  expected[6] = expected[7] = expected[8] = 8;
  EXPECT_EQ(Owners(32), expected);
  // Node 8 leads keys that 14 led, and no others.
  const json after = Status()["nodes"];
  for (const int node : {0, 2, 3, 4}) EXPECT_EQ(after[node]["keys"], before[node]["keys"]);
  EXPECT_EQ(after[1]["keys"].get<int>() + after[5]["keys"].get<int>(), before[1]["keys"]);
  ExpectContents();
}

TEST_F(ChordTest, ThePapersExampleHolds) {
  FormRingOf(6, {1, 8, 14, 21, 32, 38, 42, 48, 51, 56});
  const TestNode& eight = nodes_[1];
  const json state = ChordJson(eight, {"fingers"})["vnodes"][0];
  EXPECT_EQ(state["predecessor"], "1");
  EXPECT_EQ(state["successors"], json({"14", "21", "32", "38", "42", "48", "51", "56"}));
  EXPECT_EQ(state["fingers"], json::parse(R"([
      {"start":"9","token":"14"}, {"start":"10","token":"14"}, {"start":"12","token":"14"},
      {"start":"16","token":"21"}, {"start":"24","token":"32"}, {"start":"40","token":"42"}])"));

  const json found = Lookup(eight, 54, "fingers");
  EXPECT_EQ(found["path"], json({"8", "42", "51"}));
  EXPECT_EQ(found["owner"], json({{"token", "56"}, {"address", nodes_[9].address}}));
  EXPECT_EQ(found["replicas"], json({nodes_[9].address, nodes_[0].address, nodes_[1].address}));
  EXPECT_EQ(Lookup(eight, 54, "walk")["path"],
            json({"8", "14", "21", "32", "38", "42", "48", "51"}));
  EXPECT_EQ(Lookup(eight, 54, "successors")["path"], json({"8", "51"}));
  EXPECT_EQ(Lookup(eight, 0, "best")["path"], json({"8", "56"}));
  EXPECT_THAT(Chord(eight, {"lookup", "--id", "54", "--route", "fingers"}).out,
              HasSubstr("8 -> 42 -> 51 (2 hops)"));
  EXPECT_EQ(Chord(eight, {"lookup", "--id", "64"}).status, 2);

  EXPECT_EQ(Lookup(eight, 24)["owner"]["token"], "32");
  Join({"--tokens", "26"});
  WaitFor(11);
  EXPECT_EQ(Lookup(eight, 24)["owner"]["token"], "26");
}

TEST_F(ChordTest, RingsOfOneAndTwoNodesWork) {
  FormRingOf(3, {6});
  Load(500);
  ExpectContents(1);
  EXPECT_EQ(Owners(8), std::vector<int>(8, 6));
  EXPECT_THAT(Chord(nodes_[0], {"leave", "--force"}).err, HasSubstr("the last node"));

  Join({"--tokens", "0,2"});
  WaitFor(2);
  ExpectContents(2);
  EXPECT_EQ(Owners(8), std::vector<int>({0, 2, 2, 6, 6, 6, 6, 0}));

  const Output refused = Chord(nodes_[0], {"leave"});
  EXPECT_EQ(refused.status, 3);
  EXPECT_THAT(refused.err, HasSubstr("--force"));
  ChordJson(nodes_[0], {"leave", "--force"});
  EXPECT_EQ(nodes_[0].process->Wait(60s), 0);
  nodes_[0].Kill();
  WaitFor(1);
  ExpectContents(1);
}

TEST_F(ChordTest, WeightMultipliesTheTokens) {
  Found({"--vnodes", "10"});
  Join({"--vnodes", "10", "--weight", "2.5"});
  Join({"--weight", "0.5"});
  WaitFor(3);
  const json nodes = Status()["nodes"];
  EXPECT_EQ(json({nodes[0]["tokens"], nodes[1]["tokens"], nodes[2]["tokens"]}), json({10, 25, 64}));
  EXPECT_EQ(ChordJson(nodes_[1], {"fingers"})["vnodes"].size(), 25U);
}

TEST_F(ChordTest, ThirtyNodesJoinThroughOneSeedAtOnce) {
  Found();
  Load(100000);
  for (int i = 0; i < 30; ++i) Join();
  WaitFor(31);
  ExpectContents();
}

TEST_F(ChordTest, WithoutTheCacheRequestsTakeLogarithmicallyManyHops) {
  const Args flags = {"--route-cache", "0", "--vnodes", "1", "--successors", "3"};
  Found(flags);
  Load(3000);
  for (int i = 0; i < 30; ++i) Join(flags);
  WaitFor(31);

  uint32_t most = 0;
  double total = 0;
  int requests = 0;
  for (const TestNode& node : nodes_) {
    const auto client = *Client::Create({.nodes = {node.address}, .cache_ring = false});
    for (int i = 0; i < 20; ++i, requests += 2) {
      const std::string key = "via " + node.address + std::to_string(i);
      const OpResult put = client->Put(key, contents_[key] = node.address);
      const OpResult get = client->Get(key);
      ASSERT_TRUE(put.status.ok()) << put.status;
      ASSERT_EQ(get.value, node.address);
      most = std::max({most, put.hops, get.hops});
      total += put.hops + get.hops;
    }
  }
  // A hop count includes the last one, to the leader. Walking would take 15 on average, and a node
  // that knew everyone would take one.
  EXPECT_GT(total / requests, 1.5);
  EXPECT_LT(total / requests, 1 + std::log2(31) / 2);
  EXPECT_LE(most, 2 * std::log2(31));
  ExpectContents();
}

}  // namespace
}  // namespace chord
