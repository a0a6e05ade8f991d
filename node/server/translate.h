// Between the public API's terms and the core's.
#pragma once

#include "absl/status/statusor.h"
#include "chord/v1/kv.pb.h"
#include "node/replication/request.h"
#include "node/ring/limits.h"
#include "node/ring/partitioner.h"

namespace chord {

// OK for the outcomes that are answers, such as "not found". Otherwise Unknown if something may
// have been applied.
absl::Status FailureOf(Outcome outcome);

// With the operations that follow the first, up to any that is invalid or too many.
Request SequenceOf(PositionView position, Step first, const v1::Operation& operation);

inline absl::Status OtherRingError() {
  return absl::AbortedError("this address now has a node of another ring");
}

inline int64_t DeadlineOrZero(const Record& record) {
  return record.expires_at() == kNever ? 0 : record.expires_at();
}

// The unary requests and v1::Operation name their fields alike, and each has some of them.
template <typename Message>
absl::Status ReadCondition(const Message& message, Step& step) {
  if constexpr (requires { message.if_absent(); }) {
    if (message.if_absent()) step.condition = Step::Condition::kAbsent;
  }
  if constexpr (requires { message.if_value(); }) {
    if (message.has_if_revision()) step.condition = Step::Condition::kRevision;
    step.revision = Stamp(message.if_revision());
    if (!message.has_if_value()) return absl::OkStatus();
    step.condition = Step::Condition::kValue;
    step.expected = Record::Unstamped({}, message.if_value());
    return CheckSizes({}, message.if_value());
  }
  return absl::OkStatus();
}

template <typename Message>
absl::Status ReadExpiry(const Message& message, Step& step) {
  if constexpr (requires { message.keep_deadline(); }) {
    if (message.keep_deadline()) step.expiry = Step::Expiry::kKeep;
  }
  if constexpr (requires { message.ttl_ms(); }) {
    if (message.has_ttl_ms()) {
      step.expiry = Step::Expiry::kAfter;
      return CheckTtl(step.expiry_ms = message.ttl_ms());
    }
    if (message.has_expires_at_ms()) {
      step.expiry = Step::Expiry::kAt;
      return CheckDeadline(step.expiry_ms = message.expires_at_ms());
    }
  }
  return absl::OkStatus();
}

// InvalidArgument if a limit is passed, or the operation makes no sense.
template <typename Message>
absl::StatusOr<Step> ToStep(PositionView position, v1::Operation::Kind kind,
                            const Message& message) {
  Step step;
  std::string_view value;
  if constexpr (requires { message.value(); }) value = message.value();
  if constexpr (requires { message.by(); }) step.number = message.has_by() ? message.by() : 1;
  absl::Status status = CheckSizes(message.key(), value);
  status.Update(ReadCondition(message, step));
  status.Update(ReadExpiry(message, step));
  if (!status.ok()) return status;
  step.operand = Record::Unstamped(position, kind == v1::Operation::PUT ? value : "");
  switch (kind) {
    case v1::Operation::GET:
      if (step.condition != Step::Condition::kNone || step.expiry != Step::Expiry::kNever) {
        return absl::InvalidArgumentError("a get takes no condition and no expiry");
      }
      step.wants_value = true;
      break;
    case v1::Operation::PUT:
      step.action = Step::Action::kPut;
      break;
    case v1::Operation::DELETE:
      step.action = Step::Action::kDelete;
      break;
    case v1::Operation::INCREMENT:
      step.action = Step::Action::kAdd;
      break;
    case v1::Operation::EXPIRE:
      step.action = Step::Action::kExpire;
      break;
    default:
      return absl::InvalidArgumentError("the operation's kind is missing or unknown");
  }
  return step;
}

// Likewise. It has no deadline yet.
template <typename Message>
absl::StatusOr<Request> ToRequest(const Partitioner& partitioner, v1::Operation::Kind kind,
                                  const Message& message) {
  thread_local Position position;
  partitioner.Locate(std::string_view(message.key()).substr(0, kMaxKeyBytes), position);
  absl::StatusOr<Step> step = ToStep(position, kind, message);
  if (!step.ok()) return step.status();
  if constexpr (requires { message.then(); }) {
    if (!message.then().empty()) return SequenceOf(position, std::move(*step), message);
  }
  Request request = Request::Of(std::move(*step));
  if constexpr (requires { message.stale(); }) {
    if (message.stale() && request.kind == RequestKind::kGet) request.kind = RequestKind::kGetStale;
  }
  return request;
}

}  // namespace chord
