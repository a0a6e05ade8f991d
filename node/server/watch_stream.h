#pragma once

#include "chord/v1/kv.grpc.pb.h"
#include "node/server/host.h"

namespace chord {

// Serves Watch calls on the loop. Each asks for more changes only once it has sent the last, so a
// slow reader costs one response of memory.
void AwaitWatches(Host& host, v1::KeyValue::AsyncService& service);

}  // namespace chord
