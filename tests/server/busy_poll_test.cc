#include "node/server/busy_poll.h"

#include "gtest/gtest.h"

namespace chord {
namespace {

using std::chrono::milliseconds;

constexpr Duration kSoon{50};
constexpr Time kNow{std::chrono::hours(1)};

void Wait(BusyPoll& poll, int times, Duration each) {
  for (int i = 0; i < times; ++i) poll.OnWaited(each);
}

TEST(BusyPoll, AnIdleNodesBurstsNeverStartIt) {
  BusyPoll poll;
  for (int burst = 0; burst < 100; ++burst) {
    Wait(poll, 6, kSoon);
    ASSERT_EQ(poll.Budget(kNow), Duration());
    poll.OnWaited(milliseconds(100));
  }
}

TEST(BusyPoll, ItOutlastsOneSlowEventButEndsWithTheLoad) {
  BusyPoll poll;
  Wait(poll, 100000, kSoon);
  poll.OnWaited(milliseconds(5));
  EXPECT_GT(poll.Budget(kNow), kSoon);
  Wait(poll, 2, milliseconds(5));
  EXPECT_EQ(poll.Budget(kNow), Duration());
}

TEST(BusyPoll, ItPausesWhileOthersNeedTheCore) {
  BusyPoll poll;
  Wait(poll, 100, kSoon);
  poll.OnGaveWay(kNow - kSoon, kNow);
  EXPECT_GT(poll.Budget(kNow), Duration());
  poll.OnGaveWay(kNow - milliseconds(4), kNow);
  EXPECT_EQ(poll.Budget(kNow + milliseconds(50)), Duration());
  EXPECT_GT(poll.Budget(kNow + milliseconds(100)), Duration());
  poll.OnGaveWay(kNow - std::chrono::minutes(10), kNow);
  EXPECT_GT(poll.Budget(kNow + std::chrono::seconds(3)), Duration());
}

}  // namespace
}  // namespace chord
