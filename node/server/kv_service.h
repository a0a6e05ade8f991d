#pragma once

#include "chord/v1/kv.grpc.pb.h"
#include "node/server/batch_stream.h"
#include "node/server/host.h"

namespace chord {

// Serves the key-value API on the event loop.
class KvService {
 public:
  KvService(Host& host, v1::KeyValue::AsyncService& service);

  // Lets the streams notice that the node is closing.
  void WakeStreams();

 private:
  BatchStream::Set streams_;
};

// When the node must have answered a call: a little before the caller gives up, so that a clean
// refusal still reaches it.
Time DeadlineOf(const grpc::ServerContext& context);

}  // namespace chord
