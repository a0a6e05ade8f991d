#pragma once

#include <optional>
#include <vector>

#include "tools/checker/history.h"

namespace chord {

struct Violation {
  // No order of the operations on its key explains this one's result.
  HistoryOp op;
  // The operations on that key that overlap it or come just before, by their start.
  std::vector<HistoryOp> context;
};

// Returns a violation unless every key's history is linearizable.
//
// It sweeps through time and keeps every state that the key could be in, each with the pending
// operations that it has used up. So time and memory depend on how many operations overlap, and
// grow only linearly with the history's length.
std::optional<Violation> FindViolation(const History& history);

std::string Describe(const Violation& violation);

}  // namespace chord
