// Requests and their results as they travel between nodes.
#pragma once

#include <optional>

#include "chord/peer/peer.pb.h"
#include "node/replication/request.h"

namespace chord {

// Neither the ticket nor the deadline is included.
void Encode(const Request& request, peer::ForwardedRequest& to);
std::optional<Request> Decode(const peer::ForwardedRequest& from);

// Leaves out what the request's sender doesn't need.
void Encode(const Request& request, const Result& result, peer::ForwardedResult& to);
std::optional<Result> Decode(const peer::ForwardedResult& from);

// About how large that encoding is.
size_t EncodedBytes(const Request& request, const Result& result);

}  // namespace chord
