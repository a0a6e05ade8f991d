#include "tools/chaos/logbook.h"

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tools/checker/linearizability.h"

namespace chord::chaos {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

// A logbook of clients that use a map, which a test may then corrupt or misreport.
class LogbookTest : public testing::Test {
 protected:
  using Protocol = Logbook::Protocol;

  LogbookTest() {
    while (stored_.size() < 100 || !stored_.contains(watched_)) Request();
  }

  OpResult Apply(const Op& op) {
    const auto found = stored_.find(op.key);
    const ScanPage::Entry old = found == stored_.end() ? ScanPage::Entry() : found->second;
    if ((op.condition == Op::Condition::kAbsent && old.revision != 0) ||
        (op.condition == Op::Condition::kRevision && old.revision != op.revision) ||
        (op.condition == Op::Condition::kValue && old.value != op.expected)) {
      return {absl::FailedPreconditionError("")};
    }
    if (op.kind == Op::Kind::kGet || op.kind == Op::Kind::kDelete) {
      if (old.revision == 0) return {absl::NotFoundError("")};
      if (op.kind == Op::Kind::kDelete) stored_.erase(found);
      return {.value = old.value, .revision = old.revision};
    }
    const bool adds = op.kind == Op::Kind::kIncrement;
    const int64_t sum = adds ? std::stoll("0" + old.value) + 1 : 0;
    stored_[op.key] = {op.key, adds ? std::to_string(sum) : op.value, ++revision_};
    return {.revision = revision_, .sum = sum};
  }

  void Request(const std::function<void(const Op&, OpResult&)>& misreport = {}) {
    const Protocol protocol = random_.Chance(0.5) ? Protocol::kGrpc : Protocol::kRedis;
    Logbook::Batch batch = logbook_.Plan(random_, protocol, 3, 0, ++now_);
    std::vector<OpResult> results;
    for (const Op& op : batch.ops) {
      results.push_back(Apply(op));
      if (protocol == Protocol::kRedis) results.back().revision = 0;
      if (misreport) misreport(op, results.back());
    }
    logbook_.Record(std::move(batch), results, ++now_);
  }

  void RequestMany(const std::function<void(const Op&, OpResult&)>& misreport) {
    for (int i = 0; i < 200; ++i) Request(misreport);
  }

  // `key` is given `times` times.
  void Scan(const std::string& key = "", size_t times = 1) {
    Logbook::Sweep sweep = logbook_.StartSweep(++now_);
    ScanPage page;
    for (const auto& [name, entry] : stored_)
      page.entries.insert(page.entries.end(), name == key ? times : 1, entry);
    logbook_.RecordPage(sweep, page, now_, now_);
  }

  void Watch(const std::string& key) {
    const OpResult got = Apply(Op::Get(key));
    logbook_.RecordWatched(key, {got.status.ok(), got.value, got.revision}, ++now_);
  }

  Findings Finish(bool watches_catch_up = true) {
    for (size_t i = 0; watches_catch_up && i < Logbook::kWatchedKeys; ++i)
      Watch(Logbook::SharedKey(i));
    ++now_;
    for (const std::string& key : logbook_.Keys())
      logbook_.RecordLast(key, Apply(Op::Get(key)), now_, now_);
    return std::move(logbook_).Close();
  }

  const std::string watched_ = Logbook::SharedKey(0);
  std::map<std::string, ScanPage::Entry> stored_;
  uint64_t revision_ = 0;
  int64_t now_ = 0;
  Random random_{1};
  Logbook logbook_;
};

TEST_F(LogbookTest, ASoundStorePassesEvenIfOutcomesAreUnknown) {
  RequestMany([this](const Op&, OpResult& result) {
    if (random_.Chance(0.1)) result = {absl::UnknownError("")};
  });
  Scan();
  const Findings found = Finish();
  EXPECT_THAT(found.faults, IsEmpty());
  EXPECT_EQ(found.lost, 0);
  EXPECT_FALSE(FindViolation(found.history));
}

TEST_F(LogbookTest, FindsALostKey) {
  stored_.erase("once-0");
  EXPECT_EQ(Finish().lost, 1);
}

TEST_F(LogbookTest, FindsARefusedWriteThatWasApplied) {
  RequestMany([](const Op& op, OpResult& result) {
    if (op.kind == Op::Kind::kPut) result = {absl::UnavailableError("")};
  });
  EXPECT_TRUE(FindViolation(Finish().history));
}

TEST_F(LogbookTest, FindsAnImpossibleAnswer) {
  Request([](const Op&, OpResult& result) { result = {absl::InternalError("ERR odd")}; });
  logbook_.RecordError("a scan", absl::InvalidArgumentError("bad cursor"));
  const Findings found = Finish();
  EXPECT_THAT(found.faults, Contains(HasSubstr("ERR odd")));
  EXPECT_THAT(found.faults, Contains(HasSubstr("bad cursor")));
}

TEST_F(LogbookTest, FindsLostAndDoubledIncrements) {
  stored_.erase("counter-0");
  Apply(Op::Increment("counter-1"));
  const Findings found = Finish();
  EXPECT_THAT(found.faults, Contains(HasSubstr("counter-0: the counter is 0")));
  EXPECT_THAT(found.faults, Contains(HasSubstr("counter-1: the counter is")));
}

TEST_F(LogbookTest, FindsARepeatedSum) {
  RequestMany([](const Op&, OpResult& result) { result.sum = 1; });
  EXPECT_THAT(Finish().faults, Contains(HasSubstr("an increment gave 1")));
}

TEST_F(LogbookTest, FindsAScanThatMissesOrRepeatsAKey) {
  Scan("once-0", 0);
  Scan("once-1", 2);
  Scan(watched_, 0);
  const Findings found = Finish();
  EXPECT_THAT(found.faults, Contains(HasSubstr("there throughout: once-0")));
  EXPECT_THAT(found.faults, Contains(HasSubstr("twice: once-1")));
  EXPECT_TRUE(FindViolation(found.history));
}

TEST_F(LogbookTest, FindsAWatchThatGoesBackInventsOrStopsShort) {
  Watch(watched_);
  logbook_.RecordWatched(watched_, {true, "invented", 1}, ++now_);
  const Findings found = Finish(false);
  EXPECT_THAT(found.faults, Contains(HasSubstr("a watch went back")));
  EXPECT_THAT(found.faults, Contains(HasSubstr("a value that nobody sent")));
  EXPECT_THAT(found.faults, Contains(HasSubstr("missed the last change: " + watched_)));
}

}  // namespace
}  // namespace chord::chaos
