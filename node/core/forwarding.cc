#include "node/core/forwarding.h"

namespace chord {
namespace {

constexpr size_t kResultOverhead = 32;

bool GivesValue(const Request& request) { return request.kind <= RequestKind::kGetStale; }

// Calls `visit` once for each run of steps that give the very same value.
template <typename Visit>
void ForEachStep(const Result& result, Visit visit) {
  const char* last = nullptr;
  for (const StepResult& step : result.steps) {
    const char* bytes = step.value ? step.value.encoded().data() : nullptr;
    visit(step, bytes != nullptr && std::exchange(last, bytes) != bytes);
  }
}

void Encode(const Step& step, peer::ForwardedStep& to) {
  to.set_action(static_cast<uint32_t>(step.action));
  to.set_condition(static_cast<uint32_t>(step.condition));
  to.set_expiry(static_cast<uint32_t>(step.expiry));
  to.set_deadline_rules(step.deadline_rules);
  to.set_wants_value(step.wants_value);
  to.set_number(step.number);
  to.set_last(step.last);
  to.set_expiry_ms(step.expiry_ms);
  to.set_revision(step.revision.raw());
  if (!step.operand.value().empty()) to.mutable_operand()->assign(step.operand.value());
  if (step.expected) to.mutable_expected()->assign(step.expected.value());
}

Step Decode(const peer::ForwardedStep& from) {
  const auto condition = static_cast<Step::Condition>(from.condition());
  return {.action = static_cast<Step::Action>(from.action()),
          .condition = condition,
          .expiry = static_cast<Step::Expiry>(from.expiry()),
          .deadline_rules = static_cast<uint8_t>(from.deadline_rules()),
          .wants_value = from.wants_value(),
          .number = from.number(),
          .last = from.last(),
          .expiry_ms = from.expiry_ms(),
          .revision = Stamp(from.revision()),
          .operand = Record::Unstamped({}, from.operand()),
          .expected = condition == Step::Condition::kValue ? Record::Unstamped({}, from.expected())
                                                           : Record()};
}

}  // namespace

void Encode(const Request& request, peer::ForwardedRequest& to) {
  to.set_kind(static_cast<uint32_t>(request.kind));
  to.mutable_record()->assign(request.subject.encoded());
  to.set_limit(request.limit);
  to.set_ttl_ms(request.ttl_ms);
  if (!request.update) return;
  for (const Step& step : request.update->steps) Encode(step, *to.add_steps());
  to.set_atomic(request.update->atomic);
  to.set_separate(request.update->separate);
  if (const std::optional<Guard>& guard = request.update->guard) {
    to.mutable_guard()->set_revision(guard->revision.raw());
    to.mutable_guard()->set_as_of(guard->as_of.raw());
  }
}

std::optional<Request> Decode(const peer::ForwardedRequest& from) {
  std::optional<Record> subject = Record::Parse(from.record());
  if (!subject || subject->position() >= kLocalSpace) return std::nullopt;
  Request request{.kind = static_cast<RequestKind>(from.kind()),
                  .limit = from.limit(),
                  .subject = std::move(*subject),
                  .ttl_ms = from.ttl_ms()};
  if (request.kind != RequestKind::kUpdate) return request;
  Update update{.atomic = from.atomic(), .separate = from.separate()};
  for (const peer::ForwardedStep& step : from.steps()) update.steps.push_back(Decode(step));
  if (from.has_guard())
    update.guard = {Stamp(from.guard().revision()), Stamp(from.guard().as_of())};
  request.update = std::make_shared<const Update>(std::move(update));
  return request;
}

void Encode(const Request& request, const Result& result, peer::ForwardedResult& to) {
  to.set_outcome(static_cast<uint32_t>(result.outcome));
  to.set_count(result.count);
  to.set_as_of(result.as_of.raw());
  std::string& records = *to.mutable_records();
  if (result.page) {
    for (const Record& record : result.page->records) records.append(record.encoded());
    to.set_page_end(result.page->end);
  } else if (const Record& key = result.record) {
    records = GivesValue(request) ? key.encoded() : key.WithoutValue().encoded();
  }
  uint32_t values = 0;
  ForEachStep(result, [&](const StepResult& step, bool new_value) {
    if (new_value) records.append(step.value.encoded());
    values += new_value ? 1 : 0;
    peer::ForwardedStepResult& encoded = *to.add_steps();
    encoded.set_outcome(static_cast<uint32_t>(step.outcome));
    encoded.set_existed(step.existed);
    encoded.set_number(step.number);
    encoded.set_expires_at(step.expires_at);
    encoded.set_ttl_ms(step.ttl_ms);
    encoded.set_revision(step.revision.raw());
    encoded.set_value(step.value ? values : 0);
  });
}

std::optional<Result> Decode(const peer::ForwardedResult& from) {
  Result result{.outcome = static_cast<Outcome>(from.outcome()),
                .count = from.count(),
                .as_of = Stamp(from.as_of())};
  // The usual case needs no list.
  if (from.steps().empty() && !from.has_page_end()) {
    result.record = Record::Parse(from.records()).value_or(Record());
    if (result.record) return result;
  }
  std::optional<std::vector<Record>> records = Record::ParseAll(from.records());
  if (!records) return std::nullopt;
  for (const peer::ForwardedStepResult& step : from.steps()) {
    if (step.value() >= records->size()) return std::nullopt;
    result.steps.push_back({.outcome = static_cast<Outcome>(step.outcome()),
                            .existed = step.existed(),
                            .number = step.number(),
                            .expires_at = step.expires_at(),
                            .ttl_ms = step.ttl_ms(),
                            .revision = Stamp(step.revision()),
                            .value = step.value() == 0 ? Record() : (*records)[step.value()]});
  }
  if (from.has_page_end()) {
    result.page = std::make_unique<Page>(Page{std::move(*records), from.page_end()});
  } else if (!records->empty()) {
    result.record = std::move(records->front());
  }
  return result;
}

size_t EncodedBytes(const Request& request, const Result& result) {
  size_t bytes = kResultOverhead + request.position().size();
  if (result.page) {
    for (const Record& record : result.page->records) bytes += record.encoded().size();
  } else if (result.record && GivesValue(request)) {
    bytes += result.record.value().size();
  }
  ForEachStep(result, [&](const StepResult& step, bool new_value) {
    bytes += kResultOverhead + (new_value ? step.value.encoded().size() : 0);
  });
  return bytes;
}

}  // namespace chord
