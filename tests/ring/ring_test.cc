#include <map>
#include <set>

#include "absl/strings/escaping.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "node/ring/interval_map.h"
#include "node/ring/limits.h"
#include "node/ring/partitioner.h"
#include "node/ring/token_table.h"
#include "node/ring/tokens.h"

namespace chord {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

bool Everyone(NodeId) { return true; }

TokenTable TableOf(int bits, const std::vector<std::vector<Id>>& nodes) {
  TokenTable table((IdSpace(bits)));
  for (const std::vector<Id>& tokens : nodes) {
    Descriptor node;
    node.set_id(table.node_count() + 1);
    node.mutable_tokens()->Add(tokens.begin(), tokens.end());
    table.Add(node);
  }
  return table;
}

std::vector<Id> IdsOf(const std::vector<Token>& tokens) {
  std::vector<Id> ids;
  ids.reserve(tokens.size());
  for (const Token& token : tokens) ids.push_back(token.id);
  return ids;
}

// Short, and from few letters, so that prefixes, zero bytes and equal heads are common.
Position RandomPosition(Random& random) {
  Position position(random.Chance(0.5) ? kUserSpace : "\1same-head");
  for (uint64_t n = random.Below(4); n > 0; --n) position += "\0\1a\xff"[random.Below(4)];
  return position;
}

TEST(IdSpace, IntervalsAgreeWithWalkingTheRing) {
  const IdSpace space(3);
  for (Id from = 0; from < 8; ++from) {
    for (Id to = 0; to < 8; ++to) {
      std::set<Id> inside;
      for (Id id = space.Add(from, 1); id != to; id = space.Add(id, 1)) inside.insert(id);
      for (Id id = 0; id < 8; ++id) {
        EXPECT_EQ(space.InOpen(id, from, to), inside.contains(id));
        EXPECT_EQ(space.InOpenClosed(id, from, to), inside.contains(id) || id == to);
      }
    }
  }
}

TEST(IdSpace, WrapsAtSixtyFourBits) {
  const IdSpace space(64);
  EXPECT_EQ(space.Add(UINT64_MAX, 2), 1U);
  EXPECT_EQ(space.Distance(UINT64_MAX, 3), 4U);
  EXPECT_TRUE(space.InOpenClosed(0, UINT64_MAX, 0));
  EXPECT_FALSE(space.InOpenClosed(UINT64_MAX, UINT64_MAX, 0));
}

TEST(Arc, ArithmeticAgreesWithItsPoints) {
  Random random(1);
  for (int i = 0; i < 3000; ++i) {
    const Arc a{RandomPosition(random), RandomPosition(random)};
    const Arc b{RandomPosition(random), RandomPosition(random)};
    if (a.empty() || b.empty()) continue;
    bool shared = false;
    bool covered = true;
    // If two arcs differ anywhere, they do at one of their ends.
    for (const Position& point : {a.begin, a.end, b.begin, b.end, RandomPosition(random)}) {
      const bool in_both = a.Contains(point) && b.Contains(point);
      EXPECT_EQ(a.Intersect(b).Contains(point), in_both);
      shared = shared || in_both;
      covered = covered && (a.Contains(point) || !b.Contains(point));
    }
    EXPECT_EQ(a.Overlaps(b), shared);
    EXPECT_EQ(a.Covers(b), covered);
  }
}

struct Painted {
  Arc arc;
  uint64_t colour = 0;
  Painted SplitOff(PositionView) const { return *this; }
};

TEST(IntervalMap, AgreesWithASortedMap) {
  for (uint64_t seed = 0; seed < 50; ++seed) {
    Random random(seed);
    IntervalMap<Painted> map(Painted{.arc = Arc::WholeRing()});
    std::map<Position, uint64_t> model = {{Position(kSystemSpace), 0}};
    for (int step = 0; step < 200; ++step) {
      const Position at = RandomPosition(random);
      Painted& entry = map.At(at);
      const auto expected = std::prev(model.upper_bound(at));
      ASSERT_EQ(entry.arc.begin, expected->first);
      ASSERT_EQ(entry.colour, expected->second);
      ASSERT_TRUE(entry.arc.Contains(at));
      ASSERT_EQ(map.Previous(entry) == nullptr, expected == model.begin());
      if (entry.arc.begin != at) {
        model[at] = map.Split(entry, at).colour = random.Next();
      } else if (const Painted* next = map.Next(entry)) {
        model.erase(next->arc.begin);
        map.AbsorbNext(entry);
      }

      const Arc arc{RandomPosition(random), RandomPosition(random)};
      Position reached = arc.begin;
      for (const Arc& piece : map.Pieces(arc)) {
        ASSERT_EQ(std::exchange(reached, piece.end), piece.begin);
        ASSERT_EQ(piece.end, std::min(arc.end, map.At(piece.begin).arc.end));
      }
      ASSERT_EQ(reached, std::max(arc.begin, arc.end));
    }
    EXPECT_EQ(map.size(), model.size());
  }
}

// Stored data depends on these. The hashes are XXH3's published values.
TEST(Partitioner, PositionsAreFixed) {
  const Partitioner hash(IdSpace(64));
  const Partitioner slots(IdSpace(64), "slots");
  EXPECT_EQ(absl::BytesToHexString(slots.PositionOf("abc")), "01775b5f94892f3950616263");
  EXPECT_EQ(absl::BytesToHexString(hash.PositionOf("")), "012d06800538d394c2");
  EXPECT_EQ(absl::BytesToHexString(hash.PositionOf("abc")), "0178af5f94892f3950616263");
  EXPECT_EQ(hash.KeyAt(hash.PositionOf("abc")), "abc");
  EXPECT_EQ(Partitioner(IdSpace(8)).IdOfKey("abc"), 0x78U);
  EXPECT_EQ(Partitioner(IdSpace(64)).IdAt(SystemPosition("members")), 0U);
}

TEST(Partitioner, SlotsAreRedisClusters) {
  EXPECT_EQ(RedisSlotOf("123456789"), 0x31C3U);
  EXPECT_EQ(RedisSlotOf("somekey"), 11058U);
  EXPECT_EQ(RedisSlotOf("foo{hash_tag}"), 2515U);
  EXPECT_EQ(RedisSlotOf("foo{{bar}}zap"), RedisSlotOf("{bar"));
  EXPECT_NE(RedisSlotOf("foo{}{bar}"), RedisSlotOf("bar"));
}

TEST(Partitioner, ArcsEndOnlyBetweenSlots) {
  for (const int bits : {3, 14, 15, 64}) {
    const Partitioner slots(IdSpace(bits), "slots");
    Random random(bits);
    for (int i = 0; i < 500; ++i) {
      const Position position = slots.PositionOf(std::to_string(i));
      const Id owner = std::max(slots.IdAt(position), random.Next() & IdSpace(bits).max());
      const Position end = slots.EndOfOwner(position, owner);
      EXPECT_EQ(slots.BucketAt(position), RedisSlotOf(std::to_string(i)));
      EXPECT_GT(slots.BucketAt(end), slots.BucketAt(position));
      if (end == kLocalSpace) continue;
      EXPECT_GT(slots.IdAt(end), owner);
      const Position last = Partitioner::StartOfHead(Partitioner::HeadAt(end) - 1);
      EXPECT_LE(slots.IdAt(last), owner);
      EXPECT_EQ(slots.BucketAt(last) + 1, slots.BucketAt(end));
    }
  }
}

TEST(Partitioner, AnOwnersPositionsEndWhereItsIdsDo) {
  for (const int bits : {3, 5, 17, 64}) {
    const IdSpace space(bits);
    const Partitioner partitioner(space);
    Random random(bits);
    for (int i = 0; i < 500; ++i) {
      const std::string key = std::to_string(i);
      const Position position = partitioner.PositionOf(key);
      const Id id = partitioner.IdOfKey(key);
      const Id owner = random.Next() & space.max();
      const Position end = partitioner.EndOfOwner(position, owner);
      EXPECT_EQ(partitioner.IdAt(position), id);
      EXPECT_GT(end, position);
      if (owner < id || owner == space.max()) {
        EXPECT_EQ(end, kLocalSpace);
      } else {
        EXPECT_EQ(partitioner.IdAt(end), owner + 1);
      }
    }
  }
}

TEST(TokenTable, GivesThePapersFingers) {
  const TokenTable table = TableOf(6, {{1}, {8}, {14}, {21}, {32}, {38}, {42}, {48}, {51}, {56}});
  EXPECT_THAT(IdsOf(table.Fingers(8, Everyone)), ElementsAre(14, 21, 32, 42));
  EXPECT_EQ(table.Successor(54, Everyone)->id, 56U);
  EXPECT_EQ(table.Successor(57, Everyone)->id, 1U);
  EXPECT_EQ(table.Predecessor(1, Everyone)->id, 56U);
}

TEST(TokenTable, ListsAndReplicasReachAcrossDistinctNodes) {
  const TokenTable table = TableOf(6, {{1, 2, 40}, {3, 4}, {5, 50}, {6}});
  EXPECT_THAT(IdsOf(table.DistinctFrom(0, 3, Everyone)), ElementsAre(1, 3, 5));
  EXPECT_THAT(IdsOf(table.DistinctFrom(7, 9, Everyone)), ElementsAre(40, 50, 3, 6));
  EXPECT_THAT(IdsOf(table.SuccessorList({1, NodeId{1}}, 2, Everyone)), ElementsAre(2, 3, 4, 5));
  const auto but_second = [](NodeId node) { return node != NodeId{2}; };
  EXPECT_THAT(IdsOf(table.SuccessorList({1, NodeId{1}}, 2, but_second)), ElementsAre(2, 5, 6));
  EXPECT_THAT(IdsOf(TableOf(6, {{9}}).SuccessorList({9, NodeId{1}}, 8, Everyone)), ElementsAre(9));
}

TEST(Tokens, FillTheRingWithoutTakingAnyTwice) {
  const IdSpace space(3);
  EXPECT_TRUE(CheckWish(space, {.count = 5}, 3).ok());
  EXPECT_THAT(CheckWish(space, {.count = 6}, 3).ToString(), HasSubstr("has 5 free ids"));
  EXPECT_THAT(CheckWish(space, {.exact = {2, 8}}, 0).ToString(),
              HasSubstr("token 8 is off the ring"));
}

TEST(Limits, AreInclusive) {
  const std::string key(kMaxKeyBytes, 'k');
  const std::string value(kMaxValueBytes, 'v');
  EXPECT_TRUE(CheckSizes(key, value).ok());
  EXPECT_THAT(CheckSizes(key + "k", "").ToString(), HasSubstr("64 KiB"));
  EXPECT_THAT(CheckSizes("", value + "v").ToString(), HasSubstr("16 MiB"));
}

}  // namespace
}  // namespace chord
