#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tools/chaos/logbook.h"
#include "tools/checker/linearizability.h"

namespace chord::chaos {

struct FaultSpan {
  std::string kind;
  std::string what;
  int64_t start_us = 0;
  int64_t end_us = 0;
};

struct Outcome {
  uint64_t seed = 0;
  size_t nodes = 0;
  std::string partitioner;
  int64_t duration_us = 0;
  std::vector<FaultSpan> faults;
  Findings found;
  std::optional<Violation> violation;
  std::vector<std::string> failures;  // All that went wrong besides.

  bool passed() const { return !violation && found.lost == 0 && failures.empty(); }
  std::string Verdict() const;
  std::string Coverage() const;
};

// A page that needs nothing else: faults, throughput and latency on one time axis, the verdict, and
// any offending operations.
std::string RenderReport(const Outcome& outcome);

}  // namespace chord::chaos
