// Between the public API's terms and the core's.
#pragma once

#include <string_view>

#include "absl/status/statusor.h"
#include "chord/v1/kv.pb.h"
#include "node/replication/request.h"

namespace chord {

// InvalidArgument if a limit is passed or the kind is unknown.
absl::StatusOr<Request> ToRequest(v1::Operation::Kind kind, std::string_view key,
                                  std::string_view value, uint64_t revision, Time deadline);

// OK for the outcomes that are answers, such as "not found". Otherwise Aborted if nothing was
// applied, and Unknown if something may have been.
absl::Status FailureOf(Outcome outcome);

// The key's revision after the operation; 0 if it doesn't exist.
inline uint64_t RevisionOf(const Result& result) {
  return result.record && result.record.live() ? result.record.revision().raw() : 0;
}

}  // namespace chord
