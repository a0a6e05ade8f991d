// Revives arcs that have lost their majority for good.
#pragma once

#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "chord/v1/admin.pb.h"
#include "node/ring/basics.h"
#include "node/ring/position.h"

namespace chord {

struct RecoveryPlan {
  // What an arc is revived from.
  enum class Source : uint8_t {
    kVoter,    // It lacks only writes that the lost voters alone had.
    kOldCopy,  // Of a former or future replica: it may lack any key, or have deleted ones.
    kNothing,
  };
  struct Revival {
    v1::ArcState state;
    Source source = Source::kNothing;
  };

  std::vector<v1::NodeDescriptor> lost_nodes;  // By id. Some may be known by that alone.
  std::vector<Revival> revivals;               // Ascending.
  v1::RingSettings settings;
  v1::Layout layout;
};

// Gives each request to the node that it names, and returns all their answers.
using AskSurvivors = absl::FunctionRef<absl::StatusOr<std::vector<v1::RecoverResponse>>(
    const std::vector<v1::RecoverRequest>&)>;

// Changes nothing. The reports are from all survivors; every other node is taken for lost.
absl::StatusOr<RecoveryPlan> PlanRecovery(const std::vector<v1::NodeReport>& reports,
                                          AskSurvivors ask);

// First has every survivor shut out the lost nodes, so that nothing can change behind its back.
// Then it plans again, and returns what it did. After a failure, it is safe to start over.
absl::StatusOr<RecoveryPlan> CarryOut(const std::vector<v1::NodeReport>& reports, RecoveryPlan plan,
                                      AskSurvivors ask);

}  // namespace chord
