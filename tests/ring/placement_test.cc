// Balance and movement, on rings that are changed as live ones are.
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tools/plan/model.h"
#include "tools/plan/schemes.h"

namespace chord {
namespace {

class Placement : public testing::Test {
 protected:
  Placement() { Reset(); }

  void Reset(uint32_t replicas = 3) {
    ring_ = {};
    ring_.settings.set_bits(64);
    ring_.settings.set_replicas(replicas);
    ring_.settings.set_partitioner("hash");
  }

  std::map<NodeId, Load> SharesWithinZones(const Comparison& comparison) {
    std::map<NodeId, Load> shares = ring_.Shares();
    const std::vector<Descriptor*> active = ring_.roster().Active();
    std::vector<Claimant> nodes;
    std::vector<double> held;
    for (const Descriptor* node : active) {
      nodes.push_back(ClaimOf(*node));
      held.push_back(comparison.After(IdOf(*node)).copies);
    }
    const std::vector<double> copies = chord::SharesWithinZones(nodes, held);
    for (size_t i = 0; i < active.size(); ++i) {
      if (!active[i]->zone().empty()) shares.at(IdOf(*active[i])).copies = copies[i];
    }
    return shares;
  }

  // Checks the balance after the change.
  Comparison Change(const std::function<absl::Status(Roster)>& change) {
    const ModelRing before = ring_;
    EXPECT_TRUE(change(ring_.roster()).ok());
    Comparison comparison;
    comparison.AddRing((before.nodes.empty() ? ring_ : before).Map(), ring_.Map());
    const std::map<NodeId, Load> shares = SharesWithinZones(comparison);
    for (const auto& [node, share] : shares) {
      EXPECT_LE(comparison.After(node).copies, 1.05 * share.copies) << shares.size() << " nodes";
      EXPECT_LE(comparison.After(node).leads, 1.1 * share.leads) << shares.size() << " nodes";
    }
    return comparison;
  }

  // Returns the copies that moved, as a multiple of the new node's share.
  double MovedByJoin(uint32_t tokens, const std::string& zone) {
    Descriptor node;
    node.set_id(++last_id_);
    node.set_zone(zone);
    const Comparison join = Change([&](Roster roster) { return roster.Join(node, tokens); });
    const double copies = std::min<double>(ring_.settings.replicas(), ring_.Shares().size());
    return join.copies_moved() * copies / SharesWithinZones(join).at(IdOf(node)).copies;
  }

  void Join(uint32_t tokens, const std::string& zone = "") {
    EXPECT_LE(MovedByJoin(tokens, zone), 1.1) << ring_.nodes.size() << " nodes";
  }

  NodeId Anyone() {
    const std::vector<Descriptor*> active = ring_.roster().Active();
    return IdOf(*active[random_.Below(active.size())]);
  }

  void LeaveDownTo(size_t nodes) {
    while (ring_.roster().Active().size() > nodes) {
      Change([&](Roster roster) { return roster.StartLeave(Anyone(), true); });
    }
  }

  void ExpectLossesToSpread() {
    for (const Descriptor* dead : ring_.roster().Active()) {
      ModelRing rest = ring_;
      rest.roster().FinishLeave(IdOf(*dead));
      Comparison loss;
      loss.AddRing(ring_.Map(), rest.Map());
      for (const auto& [node, share] : rest.Shares()) {
        EXPECT_LE(loss.After(node).copies, 1.2 * loss.Before(node).copies);
        EXPECT_LE(loss.After(node).leads, 1.2 * loss.Before(node).leads);
      }
    }
  }

  ModelRing ring_;
  Random random_{1};
  uint64_t last_id_ = 0;
};

TEST_F(Placement, SharesAreCappedAndReckonedWithinZones) {
  const auto copies = [](const std::vector<Claimant>& nodes) {
    std::vector<int> percents;
    for (const Load& share : FairShares(nodes, 3))
      percents.push_back(static_cast<int>(std::lround(100 * share.copies)));
    return percents;
  };
  EXPECT_THAT(copies({{1, 1}, {1, 2}, {1, 3}, {1, 4}, {9, 5}}),
              testing::ElementsAre(50, 50, 50, 50, 100));
  EXPECT_THAT(copies({{1, 1}, {1, 2}, {1, 3}, {3, 3}}), testing::ElementsAre(100, 100, 25, 75));
  EXPECT_THAT(copies({{1, 1}, {1, 1}, {1, 2}, {1, 2}}), testing::ElementsAre(75, 75, 75, 75));
  const auto near = [](double share) { return testing::DoubleNear(share, 1e-9); };
  EXPECT_THAT(chord::SharesWithinZones(std::vector<Claimant>{{1, 1}, {8, 1}, {1, 2}, {2, 2}},
                                       std::vector{0.9, 0.9, 0.6, 0.6}),
              testing::ElementsAre(near(0.8), near(1), near(0.4), near(0.8)));
}

TEST_F(Placement, EqualNodesStayEvenAndALossSpreads) {
  for (int i = 0; i < 10; ++i) Join(128);
  ExpectLossesToSpread();
  for (int i = 0; i < 20; ++i) Join(128);
  LeaveDownTo(10);
  ExpectLossesToSpread();
  LeaveDownTo(3);
}

TEST_F(Placement, MixedWeightsStayEvenAndCanChange) {
  for (int ring = 0; ring < 6; ++ring) {
    Reset();
    for (int i = 0; i < 9; ++i) Join(64 << random_.Below(4));
    for (int i = 0; i < 3; ++i)
      Change([&](Roster roster) { return roster.Resize(Anyone(), 64 << random_.Below(4)); });
    LeaveDownTo(3);
  }
}

TEST_F(Placement, ReplicasSpreadOverZonesAsEvenlyAsTheyCan) {
  for (const auto& [replicas, zones, most] :
       {std::tuple(3, 3, 1), {3, 2, 2}, {3, 5, 1}, {5, 3, 2}}) {
    Reset(replicas);
    for (int i = 0; i < 12; ++i) Join(128, std::to_string(i % zones));
    const RingMap map = ring_.Map();
    map.ForEachStretch(Arc::UserKeys(),
                       [&, replicas = replicas, most = most](const Arc&, const NodeList& voters) {
                         std::map<std::string, int> in_zone;
                         for (const NodeId voter : voters)
                           ASSERT_LE(++in_zone[map.members().at(voter).node().zone()], most);
                         ASSERT_EQ(std::ssize(voters), replicas);
                       });
    LeaveDownTo(6);
  }
}

TEST_F(Placement, ANodeThatWasDeadIsLevelledBackIn) {
  for (int i = 0; i < 5; ++i) Join(128);
  for (uint64_t id = 6; id <= 8; ++id) {
    Descriptor node;
    node.set_id(id);
    Roster without_one(ring_.settings, ring_.nodes, ring_.layout,
                       [](NodeId n) { return n == NodeId{1}; });
    ASSERT_TRUE(without_one.Join(node, 128).ok());
  }
  Change([](Roster roster) {
    roster.Enrol(NodeId{1}, "");
    return absl::OkStatus();
  });
}

TEST_F(Placement, ARestoredNodeWhoseOnlyTokenWasGivenAwayGetsTheNext) {
  Descriptor node;
  node.set_id(1);
  node.add_tokens(UINT64_MAX);
  ASSERT_TRUE(ring_.roster().Join(node, 1).ok());
  node.set_id(2);
  ring_.roster().Restore(node);
  EXPECT_THAT(ring_.roster().Find(NodeId{2})->tokens(), testing::ElementsAre(0));
}

TEST_F(Placement, BucketsAreCountedWhole) {
  ring_.settings.set_partitioner("buckets:1024");
  for (int i = 0; i < 10; ++i) Join(128);
}

TEST_F(Placement, ASmallRingFillsUpWithoutTakingATokenTwice) {
  ring_.settings.set_bits(4);
  std::set<Id> tokens;
  for (uint64_t id = 1; id <= 5; ++id) {
    Descriptor node;
    node.set_id(id);
    if (id == 2) node.add_tokens(ring_.nodes[0].tokens(0) + 1);
    EXPECT_TRUE(ring_.roster().Join(node, id == 5 ? 3 : 4).ok());
  }
  for (const Descriptor& node : ring_.nodes)
    tokens.insert(node.tokens().begin(), node.tokens().end());
  EXPECT_EQ(tokens.size(), 16U);
}

TEST_F(Placement, APinFollowsItsNodeUntilThatLeaves) {
  for (int i = 0; i < 8; ++i) Join(32);
  ring_.settings.set_partitioner("buckets:10");
  const auto leader = [&] {
    const RingMap map = ring_.Map();
    return map.WantedLeader(map.partitioner().IdAt(map.partitioner().StartOfBucket(7)));
  };
  ASSERT_TRUE(ring_.roster().Move(7, NodeId{3}).ok());
  ASSERT_TRUE(ring_.roster().Resize(NodeId{3}, 2).ok());
  ASSERT_TRUE(ring_.roster().StartLeave(NodeId{1}, false).ok());
  EXPECT_EQ(leader(), NodeId{3});
  EXPECT_FALSE(ring_.roster().Move(10, NodeId{3}).ok());
  EXPECT_FALSE(ring_.roster().Move(7, NodeId{1}).ok());
  ASSERT_TRUE(ring_.roster().StartLeave(NodeId{3}, false).ok());
  EXPECT_TRUE(ring_.layout.shards().empty());
}

TEST_F(Placement, ANodeSqueezesInBetweenOnesThatHoldEveryKey) {
  for (const uint32_t tokens : {256, 128, 64, 256, 64}) Join(tokens);
}

TEST_F(Placement, JoinsMoveLittleBesideAZoneWhoseHeaviestNodeHoldsNearlyEveryKey) {
  for (const auto& [tokens, zone] : {std::pair(128, "a"),
                                     {128, "b"},
                                     {128, "b"},
                                     {128, "b"},
                                     {512, "a"},
                                     {128, "a"},
                                     {64, "b"},
                                     {64, "b"},
                                     {64, "b"}})
    Join(tokens, zone);
}

// The next two take minutes, so tools/soak.sh runs them.
TEST_F(Placement, DISABLED_ManyRingsOfMixedWeightsAndZones) {
  std::vector<double> beyond_bound;
  for (int ring = 0; ring < 200; ++ring) {
    Reset();
    const int zones = ring % 5;
    for (int i = 0; i < 12; ++i) {
      const uint32_t tokens = 64 << random_.Below(ring % 2 == 0 ? 3 : 4);
      const double moved =
          MovedByJoin(tokens, zones == 0 ? "" : std::to_string(random_.Below(zones)));
      if (moved > 1.1) beyond_bound.push_back(moved);
    }
    LeaveDownTo(3);
  }
  // The one exception that docs/placement.md gives.
  EXPECT_LE(beyond_bound.size(), 1U);
  EXPECT_THAT(beyond_bound, testing::Each(testing::Lt(1.12)));
}

TEST_F(Placement, DISABLED_AThousandNodesOfMixedWeights) {
  for (int i = 1; i <= 1000; ++i) {
    const uint32_t tokens = 64 << random_.Below(3);
    Descriptor node;
    node.set_id(++last_id_);
    if (i % 50 == 0) {
      Join(tokens);
    } else {
      ASSERT_TRUE(ring_.roster().Join(node, tokens).ok());
    }
  }
  LeaveDownTo(990);
}

TEST(Plan, ModuloMovesMostKeysAndTheRingAQuarter) {
  std::vector<std::string> keys;
  for (int i = 100000; i < 150000; ++i) keys.push_back("a shared prefix " + std::to_string(i));
  for (const SchemeResult& result :
       CompareSchemes(keys, {{128, 128, 128, 0}, {128, 128, 128, 128}})) {
    EXPECT_NEAR(result.keys_moved, result.scheme == "modulo" ? 0.75 : 0.25, 0.06) << result.scheme;
    EXPECT_EQ(result.imbalance_after.leads > 1.5, result.scheme == "ring") << result.scheme;
  }
}

}  // namespace
}  // namespace chord
