// Small versions of the experiments whose full results are in docs/chord.md.
#include "tools/sim/experiments.h"

#include "gtest/gtest.h"

namespace chord::sim {
namespace {

double MeanHops(v1::Route route) {
  const Figures figures = MeasureHops({.nodes = 256, .route = route, .lookups = 500});
  EXPECT_EQ(figures["wrong"], 0);
  return figures["mean_hops"];
}

TEST(Routing, EachRouteHasItsPathLength) {
  EXPECT_NEAR(MeanHops(v1::WALK), 128, 15);
  EXPECT_NEAR(MeanHops(v1::FINGERS), 4, 0.4);
  EXPECT_NEAR(MeanHops(v1::SUCCESSORS), 2.7, 0.4);
  EXPECT_NEAR(MeanHops(v1::BEST), 1, 0.05);
}

TEST(Routing, ARingFormedByJoinsSurvivesLosingHalfItsNodes) {
  const Figures figures = MeasureHops(
      {.nodes = 150, .route = v1::SUCCESSORS, .lookups = 1000, .fail = 0.5, .joins = true});
  EXPECT_FALSE(figures["seconds_to_ideal"].is_null());
  EXPECT_EQ(figures["wrong"], 0);
  EXPECT_GT(figures["mean_timeouts"], 0);
}

TEST(Routing, LookupsStayRightUnderChurn) {
  const Figures figures =
      MeasureChurn({.nodes = 150, .route = v1::SUCCESSORS, .lookups = 1000, .churn_rate = 0.06});
  EXPECT_LE(figures["wrong"], 1);
}

TEST(Routing, StateGrowsWithTheLogarithmAndIdleTrafficHardlyAtAll) {
  const Figures small = MeasureState({.nodes = 100, .successors = 8});
  const Figures large = MeasureState({.nodes = 10000, .successors = 8});
  EXPECT_LT(large["peers_known"].get<double>(), 2 * small["peers_known"].get<double>());
  EXPECT_LT(large["messages_per_second"].get<double>(),
            2 * small["messages_per_second"].get<double>());
}

TEST(Routing, MoreTokensEvenTheLoad) {
  EXPECT_NEAR(MeasureLoad({.nodes = 2000, .vnodes = 1, .keys = 200000})["p99_to_mean"], 4.6, 0.6);
  EXPECT_NEAR(MeasureLoad({.nodes = 2000, .vnodes = 20, .keys = 200000})["p99_to_mean"], 1.65,
              0.15);
}

}  // namespace
}  // namespace chord::sim
