#include <atomic>
#include <set>

#include "node/ring/basics.h"
#include "tests/storage/crash_points.h"
#include "tests/storage/open_store.h"
#include "tests/support/files.h"
#include "tools/common/scratch.h"

namespace chord {
namespace {

namespace fs = std::filesystem;

// Whatever a crash leaves, the store opens as it was after some commit, no earlier than the last
// one that it had called durable.
class CrashTest : public testing::TestWithParam<uint64_t> {
 protected:
  // Two runs, with checkpoints, reused journal files and scans, which write to the table early.
  void Exercise(const fs::path& dir) {
    Random random(GetParam());
    Model model;
    for (int run = 0; run < 2; ++run) {
      OpenStore store(dir);
      for (int commit = 0; commit < 14; ++commit) {
        for (uint64_t n = 1 + random.Below(6); n > 0; --n) {
          const Position position = Position(kUserSpace) + std::to_string(random.Below(12));
          if (random.Chance(0.25)) {
            model.erase(position);
            store->Put(Record::Absent(position));
          } else {
            model[position].assign(random.Below(40000), static_cast<char>(1 + random.Below(255)));
            store->Put(Record::Unstamped(position, model[position]));
          }
        }
        commits_[store->written()] = model;
        random.Chance(0.6) ? store.Sync() : store.Poll();
        durable_ = store->durable();
        if (random.Chance(0.2)) store.ReadAll();
      }
    }
  }

  void Check(const DiskImage& image, Lsn durable) {
    const ScratchDir dir;
    for (const auto& [name, bytes] : image) {
      fs::create_directories((dir.path() / name).parent_path());
      WriteFile(dir.path() / name, bytes);
    }
    OpenStore store(dir.path());
    ASSERT_TRUE(store.status.ok()) << store.status;
    ASSERT_GE(store->durable(), durable);
    ASSERT_TRUE(commits_.contains(store->durable()));
    ASSERT_TRUE(store.ReadAll() == commits_[store->durable()]);
  }

  std::map<Lsn, Model> commits_ = {{0, {}}};
  std::atomic<Lsn> durable_ = 0;
};

TEST_P(CrashTest, AtEveryWriteAndSync) {
  const ScratchDir dir;
  std::map<DiskImage, Lsn> images;
  {
    const CrashPoints points(dir.path(), [&](CrashPoint point) {
      for (DiskImage* image : {&point.killed, &point.power_cut, &point.torn}) {
        images[std::move(*image)] = durable_;
      }
    });
    Exercise(fs::canonical(dir.path()));
  }
  EXPECT_GT(images.size(), 200U);
  for (const auto& [image, durable] : images) {
    std::string listing;
    for (const auto& [name, bytes] : image)
      listing += " " + name.string() + ":" + std::to_string(bytes.size());
    ASSERT_NO_FATAL_FAILURE(Check(image, durable)) << listing;
  }
}

INSTANTIATE_TEST_SUITE_P(DiskStore, CrashTest, testing::Values(1, 2));

}  // namespace
}  // namespace chord
