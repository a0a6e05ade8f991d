#include "node/storage/record.h"

#include <map>
#include <set>

#include "absl/strings/escaping.h"
#include "gtest/gtest.h"
#include "node/ring/basics.h"
#include "node/storage/record_cache.h"

namespace chord {
namespace {

TEST(Record, HasAFixedEncoding) {
  const Record record(Record::Kind::kValue, "p", "v", Stamp(2, 3), Stamp(1, 4));
  EXPECT_EQ(absl::BytesToHexString(std::string(record.encoded())),
            "19000010000070050300000000020000040000000001000076");
  const Record parsed = *Record::Parse(record.encoded());
  EXPECT_EQ(parsed.position(), "p");
  EXPECT_EQ(parsed.value(), "v");
  EXPECT_EQ(parsed.stamp(), Stamp(2, 3));
  EXPECT_EQ(parsed.revision(), Stamp(1, 4));
}

TEST(Record, RefusesTruncatedOrUnknownBytes) {
  std::string bytes(Record::Unstamped("position", "value").encoded());
  for (size_t size = 0; size < bytes.size(); ++size)
    EXPECT_FALSE(Record::Parse(bytes.substr(0, size)));
  EXPECT_EQ(Record::ParseAll(bytes + bytes)->size(), 2U);
  bytes[14] = 0x41;
  EXPECT_FALSE(Record::Parse(bytes));
}

// Replicas whose digests are equal count as equal, so a collision can lose a write.
TEST(Record, SimilarKeysAndStampsHaveDistinctDigests) {
  for (size_t length = 1; length <= 20; ++length) {
    std::set<uint64_t> digests;
    for (char last = 'a'; last <= 'z'; ++last) {
      for (uint64_t seq = 1; seq <= 64; ++seq) {
        const Record record(Record::Kind::kValue, std::string(length - 1, 'k') + last, "",
                            Stamp(1, seq), {});
        ASSERT_TRUE(digests.insert(record.Digest()).second) << length;
      }
    }
  }
}

TEST(RecordCache, AgreesWithAMap) {
  Random random(1);
  RecordCache cache(size_t{1} << 30);
  std::map<Position, Record> model;
  for (int step = 0; step < 200000; ++step) {
    const Position position = std::to_string(random.Below(30000));
    const Record found = cache.Find(position);
    const auto expected = model.find(position);
    ASSERT_EQ(static_cast<bool>(found), expected != model.end());
    if (found && random.Chance(0.5)) {
      ASSERT_EQ(found.value(), expected->second.value());
      cache.Forget(found);
      model.erase(expected);
    } else {
      cache.Put(model[position] = Record::Unstamped(position, std::to_string(step)), false);
    }
  }
  for (const auto& [position, record] : model) cache.Forget(record);
  EXPECT_EQ(cache.bytes(), 0U);
}

TEST(RecordCache, StaysNearItsCapacityAndKeepsWhatIsHeld) {
  constexpr size_t kCapacity = 1 << 20;
  RecordCache cache(kCapacity);
  const Record held = Record::Unstamped("held", "value");
  cache.Put(held, false);
  cache.Put(Record::Unstamped("dirty", "value"), true);
  for (int i = 0; i < 100000; ++i) {
    cache.Put(Record::Unstamped(std::to_string(i), std::string(i % 1000 == 0 ? 100000 : 100, 'v')),
              false);
    ASSERT_LT(cache.bytes(), kCapacity * 5 / 4);
  }
  EXPECT_TRUE(cache.has_evicted());
  EXPECT_TRUE(cache.Find("dirty"));
  EXPECT_TRUE(cache.Find("held"));
}

TEST(RecordCache, HandsOverOnlyTheLatestOfEachDirtyPosition) {
  Random random(1);
  RecordCache cache(1 << 20);
  for (int round = 0; round < 3; ++round) {
    std::map<Position, std::string> written;
    for (int step = 0; step < 100000; ++step) {
      const Position position = std::to_string(random.Below(60000));
      cache.Put(Record::Unstamped(position, written[position] = std::to_string(step)), true);
    }
    std::map<Position, std::string> taken;
    for (const Record& record : cache.TakeDirty())
      ASSERT_TRUE(taken.emplace(record.position(), record.value()).second);
    EXPECT_EQ(taken, written);
    EXPECT_EQ(cache.dirty_bytes(), 0U);
  }
}

}  // namespace
}  // namespace chord
