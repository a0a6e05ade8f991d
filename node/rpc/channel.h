// gRPC as both nodes and clients need it set up.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "absl/status/status.h"
#include "grpcpp/channel.h"
#include "grpcpp/completion_queue.h"
#include "node/ring/basics.h"

namespace grpc {
class ChannelCredentials;
}

namespace chord {

// Room for the largest value and the batch around it.
inline constexpr int kMaxMessageBytes = 64 << 20;

// Reusing a message saves its allocations, but each element keeps the room of its largest value.
inline constexpr size_t kLargestReusedValue = 4 << 10;

// For a program's main, before any use of gRPC: turns off Abseil's costly deadlock detection, which
// some builds have on, and gRPC's own logging unless GRPC_VERBOSITY asks for it.
void PrepareProcessForGrpc();

// A channel with its own connection, which never goes through a proxy and reconnects quickly.
// Without credentials, it has no TLS.
std::shared_ptr<grpc::Channel> OpenChannel(
    const std::string& address,
    const std::shared_ptr<grpc::ChannelCredentials>& credentials = nullptr);

grpc::Status ToGrpc(const absl::Status& status);
absl::Status FromGrpc(const grpc::Status& status);

// What our completion queues carry: a pointer to the function that takes the operation's result.
using Completion = std::function<void(bool ok)>;

// Waits up to `timeout` for one event. Returns its completion, or null.
Completion* NextCompletion(grpc::CompletionQueue& queue, Duration timeout, bool& ok);

Time MonotonicNow();

}  // namespace chord
