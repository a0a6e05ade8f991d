#pragma once

#include "node/ring/recovery.h"
#include "tools/sim/nemesis.h"

namespace chord::sim {

// Does what `chord recover` does. `reach` is the share of the revivals that get through.
absl::StatusOr<RecoveryPlan> Recover(Cluster& cluster, double reach);

// Destroys any number of a settled ring's machines but one, perhaps in the middle of a handover,
// and recovers as `chord recover` does, perhaps after an attempt that was cut short. The ring must
// become ideal again, with every key that a surviving voter had, and turn the lost nodes away.
void StageDisaster(Cluster& cluster, Nemesis& nemesis);

}  // namespace chord::sim
