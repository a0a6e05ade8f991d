#include "node/server/translate.h"

namespace chord {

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
    case Outcome::kNotInteger:
      return absl::FailedPreconditionError("the key's value is not a 64-bit decimal integer");
    case Outcome::kOverflow:
      return absl::FailedPreconditionError("the sum would not fit a signed 64-bit integer");
    case Outcome::kOverloaded:
      return absl::AbortedError("the node is overloaded; nothing was applied");
    default:
      return absl::AbortedError(
          "the key is unavailable: no leader with a majority of its replicas answered in time; "
          "nothing was applied");
  }
}

Request SequenceOf(PositionView position, Step first, const v1::Operation& operation) {
  constexpr size_t kMostSteps = 1024;
  constexpr size_t kMostBytes = 1 << 20;
  Update update{.separate = true};
  update.steps.push_back(std::move(first));
  size_t bytes = 0;
  for (const v1::Operation& next : operation.then()) {
    bytes += next.value().size() + next.if_value().size();
    if (update.steps.size() == kMostSteps || bytes > kMostBytes) break;
    absl::StatusOr<Step> step = ToStep({}, next.kind(), next);
    if (!step.ok()) break;
    update.steps.push_back(std::move(*step));
  }
  return Request::Of(position, std::move(update));
}

}  // namespace chord
