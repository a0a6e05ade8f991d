#pragma once

#include <functional>
#include <string>
#include <vector>

#include "tools/chaos/chaos_ring.h"

namespace chord::chaos {

// A fault that is under way.
struct Injected {
  std::string what;
  std::function<absl::Status()> end;
};

struct FaultKind {
  std::string name;
  // It changes the ring for good, so it starts only in a healthy one. Otherwise two wipes could
  // take a key's majority, which no store survives.
  bool needs_health = false;
  // Gives nothing if the fault isn't possible now.
  std::optional<Injected> (*inject)(ChaosRing& ring, ChaosRing::Seat& victim, Random& random);
};

const std::vector<FaultKind>& FaultKinds();

}  // namespace chord::chaos
