#include "node/storage/disk_store.h"

#include <thread>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "node/ring/basics.h"
#include "tests/storage/open_store.h"
#include "tests/support/files.h"
#include "tools/common/scratch.h"

namespace chord {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

Position At(uint64_t number) { return Position(kUserSpace) + std::to_string(number); }

// Drives a store and a plain map alike. Reads overlap with later writes, and each is checked
// against the map as it is when the read ends.
class Exercise {
 public:
  Exercise(OpenStore& store, Model& model, Random& random)
      : store_(store), model_(model), random_(random) {}

  void Step() {
    const Position position = At(random_.Below(kKeys));
    const uint64_t dice = random_.Below(100);
    if (dice < 60) {
      model_[position] = std::string(random_.Below(1500), static_cast<char>(random_.Next()));
      store_->Put(Record::Unstamped(position, model_[position]));
    } else if (dice < 72) {
      model_.erase(position);
      store_->Put(Record::Absent(position));
    } else if (dice < 92) {
      Read(position);
    } else if (dice < 94) {
      Scan({position, std::max(After(position), At(random_.Below(kKeys)))});
    } else {
      store_.Poll();
    }
  }

  void Finish() {
    store_.RunUntil([this] { return pending_ == 0; });
    store_.Sync();
  }

 private:
  static constexpr uint64_t kKeys = 5000;

  void Read(const Position& position) {
    const auto check = [this, position](const Record& record) {
      --pending_;
      const auto expected = model_.find(position);
      ASSERT_EQ(record.live(), expected != model_.end());
      ASSERT_EQ(record.value(), record.live() ? expected->second : "");
    };
    ++pending_;
    const Record record = store_->Peek(position);
    record ? check(record) : store_->Load(position, check);
  }

  void Scan(const Arc& arc) {
    ++pending_;
    store_->Scan(arc, {1 + random_.Below(200), 50000}, [this, arc](const Page& page) {
      --pending_;
      ASSERT_TRUE(arc.begin < page.end && page.end <= arc.end);
      std::vector<std::pair<const Position, std::string>> found;
      found.reserve(page.records.size());
      for (const Record& record : page.records)
        found.emplace_back(record.position(), record.value());
      ASSERT_TRUE(std::equal(found.begin(), found.end(), model_.lower_bound(arc.begin),
                             model_.lower_bound(page.end)));
    });
  }

  OpenStore& store_;
  Model& model_;
  Random& random_;
  int pending_ = 0;
};

void ExpectSummary(OpenStore& store, const Model& model, const Arc& arc) {
  Summary total{.end = arc.begin};
  while (total.end < arc.end) {
    const Position from = total.end;
    store->Summarize({from, arc.end}, [&](const Summary& summary) { total.Extend(summary); });
    store.RunUntil([&] { return total.end != from; });
  }
  Summary expected;
  for (const auto& [position, value] : model) {
    if (arc.Contains(position)) expected.Add(Record::Unstamped(position, value));
  }
  EXPECT_EQ(total.live, expected.live);
  EXPECT_EQ(total.digest, expected.digest);
}

TEST(DiskStore, AgreesWithAMapThroughEvictionsCheckpointsAndRestarts) {
  const ScratchDir dir;
  Random random(1);
  Model model;
  Lsn lsn = 0;
  for (int run = 0; run < 3; ++run) {
    OpenStore store(dir.path());
    ASSERT_EQ(store->durable(), lsn);
    ASSERT_EQ(store.ReadAll(), model);
    Exercise exercise(store, model, random);
    for (int phase = 0; phase < 10; ++phase) {
      for (int step = 0; step < (phase % 2 == 0 ? 3000 : 3); ++step) exercise.Step();
      exercise.Finish();
      ExpectSummary(store, model, Arc::UserKeys());
      ExpectSummary(store, model, {At(random.Below(3)), At(5 + random.Below(5))});
    }
    lsn = store->written();
  }
}

TEST(DiskStore, KeepsMemoryAndJournalBounded) {
  const ScratchDir dir;
  OpenStore store(dir.path());
  for (uint64_t i = 0; i < 20000; ++i) {
    store->Put(Record::Unstamped(At(i), std::string(1000, 'v')));
    if (i % 100 == 0) store.Sync();
    ASSERT_LT(store->cached_bytes(), 2U << 20);
  }
  EXPECT_EQ(store.ReadAll().size(), 20000U);
  EXPECT_LT(std::distance(fs::directory_iterator(dir.path() / "journal"), {}), 8);
}

TEST(DiskStore, KeepsLocalRecordsApart) {
  const ScratchDir dir;
  {
    OpenStore store(dir.path());
    store->Put(Record::Unstamped(LocalPosition("name"), "mine"));
    store->Put(Record::Unstamped(At(1), "theirs"));
    store->Commit();
  }
  OpenStore store(dir.path());
  ASSERT_EQ(store->local_records().size(), 1U);
  EXPECT_EQ(store->local_records()[0].value(), "mine");
}

TEST(DiskStore, RefusesADirectoryInUseOrOfAnotherFormat) {
  const ScratchDir dir;
  {
    const OpenStore first(dir.path());
    EXPECT_THAT(OpenStore(dir.path()).status.ToString(), HasSubstr("is in use"));
  }
  WriteFile(dir.path() / "FORMAT", "ChordKV data directory, format 2\n");
  EXPECT_THAT(OpenStore(dir.path()).status.ToString(), HasSubstr("format"));
}

TEST(DiskStore, TakesASyncThatNeverEndsForAFailureButNotAPauseOfItsOwn) {
  using std::chrono::milliseconds;
  const ScratchDir dir;
  OpenStore store(dir.path(), 1 << 20, milliseconds(1000));
  // Without polling, the store doesn't hear that the sync has ended.
  const auto write_and_wait = [&](int turns, milliseconds pause) {
    store->Put(Record::Unstamped(At(turns), "value"));
    for (int turn = 0; turn < turns; ++turn) {
      store->Commit();
      std::this_thread::sleep_for(pause);
    }
    store->Commit();
    store.Poll();
  };
  write_and_wait(1, milliseconds(1200));
  EXPECT_TRUE(store.status.ok()) << store.status;
  write_and_wait(12, milliseconds(100));
  EXPECT_THAT(store.status.ToString(), HasSubstr("hangs"));
}

TEST(DiskStore, RefusesADirectoryThatLostItsTableOrJournal) {
  for (const char* lost : {"table", "journal"}) {
    const ScratchDir dir;
    for (int run = 0; run < 2; ++run) {
      OpenStore store(dir.path());
      store->Put(Record::Unstamped(At(run), "value"));
      store.Sync();
    }
    fs::remove_all(dir.path() / lost);
    EXPECT_TRUE(absl::IsDataLoss(OpenStore(dir.path()).status)) << lost;
  }
}

}  // namespace
}  // namespace chord
