// A ring's status, as `chord status --json` and the dashboard give it.
#pragma once

#include <string>

#include "node/ring/ring_status.h"
#include "node/rpc/json.h"

namespace chord {

// "up", "leaving", "down" or "dead".
std::string StateOf(const v1::Member& member);

Json ToJson(const v1::RingSettings& ring);
Json ToJson(const RingStatus& status);
Json HandoverJson(const RingStatus& status);

}  // namespace chord
