#include "node/server/translate.h"

#include "node/ring/limits.h"
#include "node/ring/partitioner.h"

namespace chord {
namespace {

std::optional<RequestKind> KindOf(v1::Operation::Kind kind) {
  switch (kind) {
    case v1::Operation::GET:
      return RequestKind::kGet;
    case v1::Operation::PUT:
      return RequestKind::kPut;
    case v1::Operation::PUT_IF_ABSENT:
      return RequestKind::kPutIfAbsent;
    case v1::Operation::PUT_IF_REVISION:
      return RequestKind::kPutIfRevision;
    case v1::Operation::DELETE:
      return RequestKind::kDelete;
    default:
      return std::nullopt;
  }
}

}  // namespace

absl::StatusOr<Request> ToRequest(v1::Operation::Kind kind, std::string_view key,
                                  std::string_view value, uint64_t revision, Time deadline) {
  const std::optional<RequestKind> known = KindOf(kind);
  if (!known) return absl::InvalidArgumentError("the operation's kind is missing or unknown");
  if (absl::Status status = CheckSizes(key, value); !status.ok()) return status;
  if (known == RequestKind::kGet || known == RequestKind::kDelete) value = {};
  thread_local Position position;
  Partitioner::Locate(key, position);
  return Request{.kind = *known,
                 .subject = Record::Unstamped(position, value),
                 .revision = Stamp(revision),
                 .deadline = deadline};
}

absl::Status FailureOf(Outcome outcome) {
  switch (outcome) {
    case Outcome::kOk:
    case Outcome::kNotFound:
    case Outcome::kConditionFailed:
      return absl::OkStatus();
    case Outcome::kUnknown:
      return absl::UnknownError(
          "the write's outcome is unknown: its leader or its quorum was lost before it was "
          "acknowledged; read the key to find out");
    case Outcome::kOverloaded:
      return absl::AbortedError("the node is overloaded; nothing was applied");
    default:
      return absl::AbortedError(
          "the key is unavailable: no leader with a majority of its replicas answered in time; "
          "nothing was applied");
  }
}

}  // namespace chord
