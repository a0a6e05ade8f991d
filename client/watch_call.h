#pragma once

#include <memory>
#include <string>

#include "client/watcher.h"
#include "node/rpc/endpoints.h"

namespace chord {

// A watch that moves on to another of the endpoints when its node fails or hangs. With
// `learn_ring`, the first node that answers names the others.
std::unique_ptr<Watcher> OpenWatch(std::string key, Endpoints& endpoints, bool learn_ring,
                                   Duration timeout);

}  // namespace chord
