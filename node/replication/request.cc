#include "node/replication/request.h"

#include "node/ring/limits.h"

namespace chord {

Request Request::Of(Step step) {
  if (step.condition == Step::Condition::kNone) {
    if (step.action == Step::Action::kInspect && step.wants_value) {
      return {.subject = std::move(step.operand)};
    }
    const bool plain_ttl = step.expiry == Step::Expiry::kAfter && step.expiry_ms > 0 &&
                           step.expiry_ms <= kMaxTtl.count();
    if (step.action == Step::Action::kPut && !step.wants_value &&
        (plain_ttl || step.expiry == Step::Expiry::kNever)) {
      return {.kind = RequestKind::kPut,
              .subject = std::move(step.operand),
              .ttl_ms = plain_ttl ? step.expiry_ms : 0};
    }
  }
  const Record operand = step.operand;
  Update update;
  update.steps.push_back(std::move(step));
  return Of(operand.position(), std::move(update));
}

Request Request::Of(PositionView position, Update update) {
  return {.kind = RequestKind::kUpdate,
          .subject = Record::Absent(position),
          .update = std::make_shared<const Update>(std::move(update))};
}

size_t Request::bytes() const {
  size_t total = subject.encoded().size();
  if (!update) return total;
  for (const Step& step : update->steps) {
    total += sizeof(Step) + step.operand.value().size() +
             (step.expected ? step.expected.value().size() : 0);
  }
  return total;
}

StepResult Result::OnlyStep() const {
  if (!steps.empty()) return steps.front();
  if (outcome != Outcome::kOk) return {.outcome = outcome};
  return {.existed = true, .expires_at = record.expires_at(), .value = record};
}

}  // namespace chord
