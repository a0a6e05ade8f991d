#include "node/core/request_stats.h"

namespace chord {
namespace {

using Ending = RequestStats::Ending;
using Kind = RequestStats::Kind;

Kind KindOf(const Request& request) {
  switch (request.kind) {
    case RequestKind::kGet:
      return Kind::kRead;
    case RequestKind::kGetStale:
      return Kind::kStaleRead;
    case RequestKind::kPut:
    case RequestKind::kUpdate:
      return request.writes() ? Kind::kWrite : Kind::kRead;
    case RequestKind::kWatch:
      return Kind::kWatch;
    default:
      return Kind::kScan;
  }
}

Ending EndingOf(Outcome outcome) {
  switch (outcome) {
    case Outcome::kOk:
      return Ending::kOk;
    case Outcome::kNotFound:
      return Ending::kNotFound;
    case Outcome::kConditionFailed:
      return Ending::kConditionFailed;
    case Outcome::kOverloaded:
      return Ending::kOverloaded;
    case Outcome::kUnknown:
      return Ending::kUnknown;
    default:
      return IsAnswer(outcome) ? Ending::kInvalid : Ending::kUnavailable;
  }
}

}  // namespace

void RequestStats::Count(const Request& request, const Result& result, Duration took) {
  if (request.position() < kUserSpace) return;
  if (!request.update || request.update->steps.empty())
    return Count(KindOf(request), result.outcome, took, result.hops);
  // If only some ran, the rest are submitted again.
  const std::vector<Step>& steps = request.update->steps;
  for (size_t i = 0; i < steps.size() && (result.steps.empty() || i < result.steps.size()); ++i) {
    Count(steps[i].writes() ? Kind::kWrite : Kind::kRead,
          result.steps.empty() ? result.outcome : result.steps[i].outcome, took, result.hops);
  }
}

void RequestStats::Count(Kind kind, Outcome outcome, Duration took, uint32_t hops_taken,
                         uint64_t times) {
  ended[static_cast<size_t>(kind)][static_cast<size_t>(EndingOf(outcome))] += times;
  if (kind != Kind::kWatch) latency[static_cast<size_t>(kind)].Add(took.count(), times);
  hops.Add(hops_taken, times);
}

}  // namespace chord
