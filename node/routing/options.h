#pragma once

#include <chrono>
#include <cstddef>

#include "node/ring/basics.h"

namespace chord {

struct RoutingOptions {
  // How many distinct nodes a successor list reaches.
  size_t successors = 8;
  // How many nodes to remember besides those that routing needs.
  size_t route_cache = 4096;
  Duration stabilize_every = std::chrono::milliseconds(500);
  // A peer that answers no ping for this long is down.
  Duration peer_timeout = std::chrono::milliseconds(500);
  // A peer that is down for this long is dead.
  Duration repair_after = std::chrono::seconds(60);
};

}  // namespace chord
