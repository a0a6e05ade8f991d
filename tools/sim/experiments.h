// The experiments of the Chord paper, on the production routing and placement code.
#pragma once

#include "chord/v1/admin.pb.h"
#include "nlohmann/json.hpp"

namespace chord::sim {

struct ExperimentOptions {
  size_t nodes = 1000;
  uint32_t vnodes = 1;
  uint64_t seed = 1;
  size_t successors = 20;
  v1::Route route = v1::FINGERS;
  size_t lookups = 10'000;
  double fail = 0;
  bool joins = false;
  double churn_rate = 0.2;
  size_t keys = 1'000'000;
};

using Figures = nlohmann::ordered_json;

// Lookups of random ids from random nodes, after a share of the nodes has failed at once, with
// stabilization stopped.
Figures MeasureHops(const ExperimentOptions& options);

// Lookups while nodes join and leave, and each stabilizes every 15 to 45 seconds.
Figures MeasureChurn(const ExperimentOptions& options);

// Keys on each node, relative to the mean.
Figures MeasureLoad(const ExperimentOptions& options);

// What a node of an idle ring knows and sends, with the cache off and chordd's default period.
Figures MeasureState(const ExperimentOptions& options);

}  // namespace chord::sim
