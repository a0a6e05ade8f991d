#include "node/storage/journal.h"

#include "absl/algorithm/container.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/support/files.h"
#include "tools/common/scratch.h"

namespace chord {
namespace {

class JournalTest : public testing::Test {
 protected:
  static constexpr Lsn kFrames = 4;

  void SetUp() override {
    std::filesystem::create_directory(dir_);
    Journal journal(dir_);
    ASSERT_TRUE(journal.StartFile(1).ok());
    file_ = LastJournal(scratch_.path());
    for (Lsn lsn = 1; lsn <= kFrames; ++lsn) {
      const Record record = Record::Unstamped("key", "value " + std::to_string(lsn));
      ASSERT_TRUE(journal.Append(record.encoded(), lsn).ok());
      ends_.push_back(ReadFile(file_).find_last_not_of('\0') + 1);
    }
    whole_ = ReadFile(file_).substr(0, ends_.back());
  }

  // How many changes a file with these bytes gives, or -1 if it is refused as damaged.
  int64_t Replay(const std::string& bytes, Lsn after = 0) {
    WriteFile(file_, bytes);
    Lsn lsn = after;
    const absl::StatusOr<Journal::End> end =
        Journal::Replay(dir_, 1, after, [&](const std::vector<Record>& records, Lsn) {
          for (const Record& record : records)
            EXPECT_EQ(record.value(), "value " + std::to_string(++lsn));
          return absl::OkStatus();
        });
    if (absl::IsDataLoss(end.status())) return -1;
    EXPECT_EQ(end->lsn, lsn);
    return static_cast<int64_t>(lsn - after);
  }

  ScratchDir scratch_;
  std::filesystem::path dir_ = scratch_.path() / "journal";
  std::filesystem::path file_;
  std::string whole_;
  std::vector<size_t> ends_;
};

TEST_F(JournalTest, ReplaysOnlyWhatTheTableLacks) {
  EXPECT_EQ(Replay(whole_), 4);
  EXPECT_EQ(Replay(whole_, 3), 1);
}

TEST_F(JournalTest, ATailTornAtAnyByteKeepsEveryWholeFrame) {
  for (size_t size = ends_[0]; size <= whole_.size(); ++size) {
    const auto frames = absl::c_count_if(ends_, [size](size_t end) { return end <= size; });
    for (const std::string& rest : {std::string(), std::string(500, '\0'), std::string(500, '#')}) {
      ASSERT_EQ(Replay(whole_.substr(0, size) + rest), frames) << size;
    }
  }
}

TEST_F(JournalTest, DamageToAnyEarlierByteIsRefused) {
  for (size_t at = 0; at < ends_[kFrames - 2]; ++at) {
    std::string damaged = whole_;
    damaged[at] = static_cast<char>(damaged[at] ^ 0x10);
    ASSERT_EQ(Replay(damaged), -1) << at;
  }
}

TEST_F(JournalTest, AZeroedOrMissingFrameIsRefused) {
  const size_t size = ends_[1] - ends_[0];
  EXPECT_EQ(Replay(std::string(whole_).replace(ends_[0], size, size, '\0')), -1);
  EXPECT_EQ(Replay(std::string(whole_).erase(ends_[0], size)), -1);
}

TEST_F(JournalTest, LossAtTheEndOfAnEarlierFileIsRefused) {
  Journal later(dir_);
  ASSERT_TRUE(later.StartFile(2).ok());
  ASSERT_TRUE(later.Append(Record::Unstamped("key", "value 5").encoded(), 5).ok());
  EXPECT_EQ(Replay(whole_), 5);
  EXPECT_EQ(Replay(whole_.substr(0, whole_.size() - 1)), -1);
}

TEST_F(JournalTest, AMissingFileIsRefused) {
  std::filesystem::remove(file_);
  const auto end = Journal::Replay(dir_, 1, 0, [](const auto&, Lsn) { return absl::OkStatus(); });
  EXPECT_THAT(end.status().ToString(), testing::HasSubstr("the file is missing"));
}

}  // namespace
}  // namespace chord
