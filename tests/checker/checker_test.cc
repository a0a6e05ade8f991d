#include <fstream>
#include <set>

#include "fmt/core.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/support/files.h"
#include "tools/checker/formats.h"
#include "tools/checker/ledger.h"
#include "tools/checker/linearizability.h"

namespace chord {
namespace {

using Kind = HistoryOp::Kind;
using Result = HistoryOp::Result;
using Reader = absl::StatusOr<History> (*)(std::istream&);

// Whether the operation could end as it did on this state, which it then changes.
bool Explains(const HistoryOp& op, HistoryOp::Value& state) {
  if (op.kind == Kind::kRead) return state == op.value;
  const bool met =
      op.kind == Kind::kSwap ? state == op.expected : op.kind != Kind::kDelete || state;
  if (met) state = op.kind == Kind::kAppend ? state.value_or("") + *op.value : op.value;
  return met == (op.result != Result::kUnmet);
}

// The definition itself: tries every order.
bool HasAnOrder(const std::vector<HistoryOp>& ops, const HistoryOp::Value& state) {
  const auto certain = [](const HistoryOp& op) { return op.result != Result::kUnknown; };
  for (size_t i = 0; i < ops.size(); ++i) {
    HistoryOp::Value next = state;
    const auto precedes = [&](const HistoryOp& op) { return certain(op) && op.end < ops[i].start; };
    if (absl::c_any_of(ops, precedes) || !Explains(ops[i], next)) continue;
    std::vector<HistoryOp> rest = ops;
    rest.erase(rest.begin() + static_cast<ptrdiff_t>(i));
    if (HasAnOrder(rest, next)) return true;
  }
  return absl::c_none_of(ops, certain);
}

HistoryOp RandomOp(Random& random, bool appends) {
  const std::vector<HistoryOp::Value> values = {"a", "b", "c", "ab", std::nullopt};
  HistoryOp op{.kind = static_cast<Kind>(random.Below(appends ? 5 : 4)),
               .start = static_cast<int64_t>(random.Below(12))};
  op.end = op.start + static_cast<int64_t>(random.Below(5));
  if (op.kind != Kind::kDelete) op.value = values[random.Below(op.kind == Kind::kRead ? 5 : 3)];
  if (op.kind == Kind::kSwap) op.expected = values[random.Below(5)];
  if (op.kind != Kind::kRead && random.Chance(0.35)) op.result = Result::kUnknown;
  if ((op.kind == Kind::kSwap || op.kind == Kind::kDelete) && random.Chance(0.3))
    op.result = Result::kUnmet;
  return op;
}

TEST(Checker, AgreesWithTryingEveryOrder) {
  Random random(1);
  int linearizable = 0;
  constexpr int kHistories = 20000;
  for (int i = 0; i < kHistories; ++i) {
    History history;
    for (uint64_t n = 2 + random.Below(6); n > 0; --n)
      history.ops.push_back(RandomOp(random, i % 3 == 0));
    std::stringstream text;
    WriteHistory(history, text);
    const bool expected = HasAnOrder(history.ops, std::nullopt);
    ASSERT_EQ(!FindViolation(*ReadHistory(text)), expected) << text.str();
    linearizable += expected ? 1 : 0;
  }
  EXPECT_NEAR(linearizable, kHistories * 0.5, kHistories * 0.3);
}

TEST(Checker, NamesTheOffendingOperation) {
  const History history{.ops = {{Kind::kWrite, Result::kOk, "k", "old", {}, 1, 0, 1},
                                {Kind::kWrite, Result::kOk, "k", "new", {}, 1, 2, 3},
                                {Kind::kRead, Result::kOk, "k", "old", {}, 2, 4, 5}}};
  EXPECT_EQ(Describe(FindViolation(history)->op), R"(client 2 [4, 5] read "k" as "old": ok)");
}

TEST(Ledger, NoticesARevisionThatGoesBack) {
  Ledger ledger;
  ledger.Record({Kind::kWrite, Result::kOk, "k", "v1", {}, 1, 0, 1}, 7);
  ledger.Record({Kind::kRead, Result::kOk, "k", "v1", {}, 1, 2, 3}, 7);
  EXPECT_EQ(ledger.revision_fault(), "");
  ledger.Record({Kind::kWrite, Result::kOk, "k", "v2", {}, 1, 4, 5}, 6);
  EXPECT_NE(ledger.revision_fault(), "");
}

absl::StatusOr<History> Read(Reader read, const std::string& text) {
  std::istringstream input(text);
  return read(input);
}

TEST(Formats, TakeFilesAsPeopleSaveThemAndNameBadLines) {
  const std::string invoke = "INFO  jepsen.util - 4\t:invoke\t:cas\t[nil 2]";
  const absl::StatusOr<History> history = Read(
      ReadJepsenLog, "\xEF\xBB\xBF" + invoke + "\r\n\r\nINFO jepsen.util - 4 :ok :cas [nil 2]");
  ASSERT_TRUE(history.ok()) << history.status();
  EXPECT_EQ(Describe(history->ops.at(0)),
            R"(client 4 [1, 3] swap "register" from nothing to "2": ok)");
  EXPECT_THAT(Read(ReadJepsenLog, invoke + "\n" + invoke).status().ToString(),
              testing::HasSubstr("line 2"));
  for (const Reader read : {ReadJepsenLog, ReadJepsenKv, ReadHistory}) {
    EXPECT_THAT(Read(read, "\nhello").status().ToString(), testing::HasSubstr("line 2"));
    EXPECT_THAT(Read(read, invoke + "\r" + invoke).status().ToString(),
                testing::HasSubstr("bare CR"));
    EXPECT_FALSE(Read(read, "").ok());
  }
}

// From Porcupine's test data (MIT), which credits the etcd logs to ahorn/linearizability-checker.
class KnownHistories : public testing::Test {
 protected:
  void SetUp() override {
    if (!std::filesystem::exists(dir_)) GTEST_SKIP() << dir_ << " is absent";
  }

  static bool IsLinearizable(Reader read, const std::filesystem::path& file) {
    const absl::StatusOr<History> history = Read(read, ReadFile(file));
    EXPECT_TRUE(history.ok()) << file << history.status();
    return !FindViolation(history.value_or(History()));
  }

  const std::filesystem::path dir_ = CHORD_SHARED_DATA_DIR "/histories";
};

TEST_F(KnownHistories, OfEtcdGetTheirVerdicts) {
  std::set<int> linearizable;
  int files = 0;
  for (const auto& file : std::filesystem::directory_iterator(dir_ / "jepsen")) {
    if (file.file_size() == 0) continue;
    ++files;
    if (IsLinearizable(ReadJepsenLog, file))
      linearizable.insert(std::stoi(file.path().stem().string().substr(5)));
  }
  EXPECT_EQ(files, 102);
  EXPECT_EQ(linearizable, std::set({2,  5,  7,  18, 25, 31, 38, 45, 48,  49,  51, 53,
                                    56, 67, 75, 76, 80, 87, 92, 98, 100, 101, 102}));
}

TEST_F(KnownHistories, OfKeyValueStoresGetTheirVerdicts) {
  for (const char* clients : {"01", "10", "50"}) {
    EXPECT_TRUE(IsLinearizable(ReadJepsenKv, dir_ / fmt::format("kv/c{}-ok.txt", clients)))
        << clients;
    EXPECT_FALSE(IsLinearizable(ReadJepsenKv, dir_ / fmt::format("kv/c{}-bad.txt", clients)))
        << clients;
  }
}

}  // namespace
}  // namespace chord
