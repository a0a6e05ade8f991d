#include "node/core/ring_clock.h"

#include "gtest/gtest.h"

namespace chord {
namespace {

constexpr UnixMs kTrue = 1'800'000'000'000;
constexpr UnixMs kHour = 3'600'000;

class RingClockTest : public testing::Test {
 protected:
  void Start(UnixMs own) {
    clock_.wall = own;
    ring_.emplace(clock_);
  }
  void Hear(uint64_t peer, UnixMs wall) { ring_->OnSample(NodeId{peer}, clock_.now, wall); }
  std::pair<UnixMs, UnixMs> Bounds() const { return {ring_->Now().earliest, ring_->Now().latest}; }

  Clock clock_{.now = Time(std::chrono::hours(1))};
  std::optional<RingClock> ring_;
};

TEST_F(RingClockTest, AClockThatIsWrongFromTheStartIsOutvoted) {
  Start(kTrue + kHour);
  EXPECT_EQ(Bounds().first, 0);
  Hear(1, kTrue);
  EXPECT_EQ(Bounds(), std::pair(kTrue, kTrue + kHour));
  EXPECT_TRUE(ring_->disputed());
  Hear(2, kTrue);
  EXPECT_EQ(Bounds(), std::pair(kTrue, kTrue));
  EXPECT_EQ(ring_->skew_ms(), kHour);
}

TEST_F(RingClockTest, AStepCountsOnlyOnceMostClocksHaveMadeIt) {
  Start(kTrue);
  Hear(1, kTrue);
  clock_.wall += kHour;
  ring_->Advance();
  Hear(1, kTrue);
  EXPECT_EQ(Bounds(), std::pair(kTrue, kTrue));
  Hear(2, kTrue + kHour);
  EXPECT_EQ(Bounds(), std::pair(kTrue + kHour, kTrue + kHour));
}

TEST_F(RingClockTest, ALeapOfBothClocksExpiresNothingUntilAPeerIsHeard) {
  Start(kTrue);
  Hear(1, kTrue);
  const Time before = std::exchange(clock_.now, clock_.now + std::chrono::hours(1));
  clock_.wall += kHour;
  ring_->Advance();
  ring_->OnSample(NodeId{1}, before, kTrue + kHour);
  EXPECT_EQ(Bounds().first, 0);
  Hear(1, kTrue);
  EXPECT_EQ(Bounds().first, kTrue);
}

TEST_F(RingClockTest, ALoneNodeIgnoresAStep) {
  Start(kTrue);
  ring_->set_alone(true);
  clock_.wall += kHour;
  ring_->Advance();
  EXPECT_EQ(Bounds(), std::pair(kTrue, kTrue));
}

}  // namespace
}  // namespace chord
