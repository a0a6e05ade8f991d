#include "node/server/batch_stream.h"

#include "node/ring/limits.h"
#include "node/rpc/plain.h"
#include "node/server/translate.h"

namespace chord {
namespace {

constexpr size_t kMaxUnanswered = 16384;
constexpr size_t kMaxRunningBytes = 16 << 20;
// Smaller writes are bounded by their number.
constexpr size_t kSmallWriteBytes = kMaxRunningBytes / kMaxUnanswered;
constexpr size_t kMaxResultBytes = 64 << 20;
constexpr size_t kResponseBytes = 1 << 20;
constexpr size_t kPrefetchedAtOnce = 128;
constexpr size_t kResultOverhead = 24;

void SetOutcome(Outcome outcome, v1::OperationResult& result) {
  if (outcome == Outcome::kOk) return;
  if (outcome == Outcome::kNotFound) return result.set_code(v1::OperationResult::NOT_FOUND);
  if (outcome == Outcome::kConditionFailed)
    return result.set_code(v1::OperationResult::CONDITION_FAILED);
  result.set_code(IsAnswer(outcome)              ? v1::OperationResult::INVALID
                  : outcome == Outcome::kUnknown ? v1::OperationResult::OUTCOME_UNKNOWN
                                                 : v1::OperationResult::UNAVAILABLE);
  result.set_error(std::string(FailureOf(outcome).message()));
}

bool IsPlainGet(const v1::Operation& operation) {
  return operation.kind() == v1::Operation::GET && !operation.stale() && operation.then().empty() &&
         operation.value().empty() &&
         operation.condition_case() == v1::Operation::CONDITION_NOT_SET &&
         operation.expiry_case() == v1::Operation::EXPIRY_NOT_SET;
}

absl::StatusOr<Request> PlainRequest(const Partitioner& partitioner, RequestKind kind,
                                     std::string_view key, std::string_view value) {
  if (absl::Status sizes = CheckSizes(key, value); !sizes.ok()) return sizes;
  thread_local Position position;
  partitioner.Locate(key, position);
  return Request{.kind = kind, .subject = Record::Unstamped(position, value)};
}

}  // namespace

BatchStream::BatchStream(Host& host, v1::KeyValue::AsyncService& service, Set& open)
    : host_(host), service_(service), open_(open), stream_(&context_) {
  grpc::ServerCompletionQueue* queue = &host.loop.queue();
  service.RequestBatch(&context_, &stream_, queue, queue, &on_accepted_);
}

void BatchStream::OnAccepted(bool ok) {
  if (!ok) {
    delete this;
    return;
  }
  new BatchStream(host_, service_, open_);
  open_.insert(this);
  // A client that waits for this knows that it sends its first write to a live node.
  writing_ = true;
  context_.AddInitialMetadata(kPlainMetadata, "1");
  stream_.SendInitialMetadata(&on_written_);
  Wake();
}

void BatchStream::OnRead(bool ok) {
  reading_ = false;
  Wake();
  input_ended_ = input_ended_ || !ok || host_.closing();
  if (input_ended_) return;

  const Duration timeout = request_.timeout_ms() == 0
                               ? kDefaultTimeout
                               : std::chrono::milliseconds(request_.timeout_ms());
  const auto input = std::make_shared<Input>(
      Input{.member = host_.Serving(), .deadline = host_.loop.now() + timeout});
  absl::StatusOr<Member*>& member = input->member;
  if (member.ok() && !(*member)->Is(request_.ring_uid(), NodeId{request_.node_id()})) {
    member = absl::AbortedError("this address now has another node, or a node of another ring");
    input->refusal = v1::OperationResult::WRONG_NODE;
  }
  input->get_ids.reserve(request_.operations_size() + request_.gets().ids_size());
  input->gets.Reserve(request_.gets().ids_size(), request_.gets().data().size());
  plain_ = plain_ || request_.has_gets() || request_.has_puts();
  TakePlain(*input, request_.gets(), RequestKind::kGet);
  TakePlain(*input, request_.puts(), RequestKind::kPut);
  bool reusable = request_.gets().data().size() + request_.puts().data().size() < kResponseBytes;
  for (const v1::Operation& operation : request_.operations()) {
    reusable =
        reusable && (operation.then().empty() ? operation.key().size() + operation.value().size() +
                                                    operation.if_value().size()
                                              : operation.ByteSizeLong()) < kLargestReusedValue;
    if (IsPlainGet(operation) && TakeGet(*input, operation.id(), operation.key())) continue;
    Take(*input, operation.id(),
         member.ok() ? ToRequest((*member)->partitioner(), operation.kind(), operation)
                     : member.status());
  }
  if (!requests_.empty()) StartAll(**member);
  if (!input->gets.empty()) StartGets(input);
  if (!reusable) request_ = {};
}

void BatchStream::TakePlain(Input& input, const v1::PlainOperations& plain, RequestKind kind) {
  const auto take = [&](uint64_t id, std::string_view key, std::string_view value) {
    if (kind == RequestKind::kGet && TakeGet(input, id, key)) return;
    Take(input, id,
         input.member.ok() ? PlainRequest((*input.member)->partitioner(), kind, key, value)
                           : input.member.status());
  };
  if (ForEachOperation(plain, kind == RequestKind::kPut, take)) return;
  const absl::Status cause =
      absl::InvalidArgumentError("the ids, sizes and data of the plain operations don't agree");
  for (const uint64_t id : plain.ids())
    ready_.push_back({.id = id, .refusal = v1::OperationResult::INVALID, .cause = cause});
}

bool BatchStream::TakeGet(Input& input, uint64_t id, std::string_view key) {
  if (!input.member.ok() || key.size() > kMaxKeyBytes || !input.gets.Add(**input.member, key))
    return false;
  input.get_ids.push_back(id);
  return true;
}

void BatchStream::Take(const Input& input, uint64_t id, absl::StatusOr<Request> request) {
  if (!request.ok()) {
    ready_.push_back({.id = id,
                      .refusal = input.member.ok() ? v1::OperationResult::INVALID : input.refusal,
                      .cause = request.status()});
    return;
  }
  request->deadline = input.deadline;
  request->ticket = id;
  requests_.push_back(std::move(*request));
  if (requests_.size() == kPrefetchedAtOnce) StartAll(**input.member);
}

void BatchStream::StartAll(Member& member) {
  member.Prefetch(requests_);
  for (Request& request : requests_) StartOrQueue(member, std::move(request));
  requests_.clear();
}

void BatchStream::StartOrQueue(Member& member, Request request) {
  if (waiting_.empty() && HasRoom()) return Start(member, std::move(request));
  waiting_.push_back(std::move(request));
}

void BatchStream::StartGets(const std::shared_ptr<Input>& input) {
  running_ += input->get_ids.size();
  input->gets.Start(
      **input->member,
      [this, input](size_t index, Record record) {
        --running_;
        const uint64_t id = input->get_ids[index];
        if (record && AnswerPlainly(id, record, true)) return true;
        if (!record || !HasRoom()) {
          StartOrQueue(**input->member, {.subject = Record::Absent(input->gets[index]),
                                         .deadline = input->deadline,
                                         .ticket = id});
          return false;
        }
        ready_.push_back({.id = id, .result = Result::OfGet(std::move(record)), .is_get = true});
        return true;
      },
      [this] { Wake(); });
}

void BatchStream::Answer(uint64_t id, Result result, bool is_get) {
  --running_;
  if (result.outcome != Outcome::kOk || result.hops > 0 ||
      !AnswerPlainly(id, result.record, is_get))
    ready_.push_back({.id = id, .result = std::move(result), .is_get = is_get});
  Wake();
}

bool BatchStream::AnswerPlainly(uint64_t id, const Record& record, bool is_get) {
  const std::string_view value = is_get ? record.value() : std::string_view();
  if (!plain_ || plain_bytes_ >= kResponseBytes || !record.live() ||
      record.expires_at() != kNever || value.size() >= kLargestReusedValue) {
    return false;
  }
  AddResult(*response_.mutable_plain(), id, record.revision().raw(), value);
  plain_bytes_ += value.size() + kResultOverhead;
  NoteResultBytes(value.size() + kResultOverhead);
  return true;
}

void BatchStream::NoteResultBytes(size_t bytes) {
  value_bytes_ = std::max(bytes, value_bytes_ - value_bytes_ / 64);
}

bool BatchStream::HasRoom() const {
  return (running_ + ready_.size()) * value_bytes_ < kMaxResultBytes;
}

void BatchStream::OnWritten(bool ok) {
  writing_ = false;
  output_failed_ = output_failed_ || !ok;
  Wake();
}

void BatchStream::Start(Member& member, Request request) {
  const uint64_t id = request.ticket;
  ++running_;
  // A small capture keeps the callback off the heap.
  if (request.kind <= RequestKind::kGetStale) {
    return member.Submit(std::move(request),
                         [this, id](Result result) { Answer(id, std::move(result), true); });
  }
  const size_t bytes = request.bytes();
  if (request.kind == RequestKind::kPut && bytes <= kSmallWriteBytes) {
    return member.Submit(std::move(request),
                         [this, id](Result result) { Answer(id, std::move(result), false); });
  }
  const std::shared_ptr<const Update> update = request.update;
  running_bytes_ += bytes;
  member.Submit(std::move(request), [this, id, bytes, update](Result result) {
    --running_;
    running_bytes_ -= bytes;
    ready_.push_back({.id = id, .result = std::move(result), .update = update});
    Wake();
  });
}

void BatchStream::Wake() {
  if (std::exchange(woken_, true)) return;
  host_.loop.Defer([this] {
    woken_ = false;
    Proceed();
  });
}

void BatchStream::Proceed() {
  if (finishing_) {
    if (reading_ || writing_) return;
    open_.erase(this);
    delete this;
    return;
  }
  if (output_failed_) ready_.clear();
  if (output_failed_ || host_.closing()) waiting_.clear();
  if (!writing_ && !output_failed_ && HasOutput()) Write();
  for (; !waiting_.empty() && HasRoom(); waiting_.pop_front()) {
    Start(**host_.Serving(), std::move(waiting_.front()));
    host_.loop.Hurry();
  }

  input_ended_ = input_ended_ || output_failed_ || host_.closing();
  if (!input_ended_ && !reading_ && waiting_.empty() && running_ + ready_.size() < kMaxUnanswered &&
      running_bytes_ < kMaxRunningBytes) {
    reading_ = true;
    stream_.Read(&request_, &on_read_);
  }
  // OK promises that whatever got no result was not applied.
  if (input_ended_ && running_ == 0 && (output_failed_ || !HasOutput()) && !writing_) {
    finishing_ = writing_ = true;
    stream_.Finish(output_failed_ ? grpc::Status::CANCELLED : grpc::Status::OK, &on_written_);
  }
}

void BatchStream::Write() {
  bool reusable = true;
  // Beside the plain results, which could otherwise keep these waiting for ever.
  for (size_t bytes = 0; !ready_.empty() && bytes < kResponseBytes; ready_.pop_front()) {
    const size_t size = Fill(ready_.front(), *response_.add_results());
    NoteResultBytes(size);
    bytes += size;
    reusable = reusable && size < kLargestReusedValue;
  }
  writing_ = true;
  stream_.Write(response_, &on_written_);
  plain_bytes_ = 0;
  // Clear would free the columns.
  response_.clear_results();
  if (response_.has_plain()) response_.mutable_plain()->Clear();
  if (!reusable) response_ = {};
}

size_t BatchStream::Fill(const Ready& ready, v1::OperationResult& result) {
  const Result& got = ready.result;
  result.set_id(ready.id);
  result.set_hops(got.hops);
  if (!ready.cause.ok()) {
    result.set_code(ready.refusal);
    result.set_error(std::string(ready.cause.message()));
    return result.error().size() + kResultOverhead;
  }
  if (got.steps.empty()) {
    SetOutcome(got.outcome, result);
    result.set_revision(got.revision().raw());
    if (got.record) result.set_expires_at_ms(DeadlineOrZero(got.record));
    if (ready.is_get && got.outcome == Outcome::kOk)
      result.mutable_value()->assign(got.record.value());
    return result.value().size() + result.error().size() + kResultOverhead;
  }
  size_t bytes = 0;
  for (size_t i = 0; i < got.steps.size(); ++i) {
    const StepResult& step = got.steps[i];
    v1::OperationResult& one = i == 0 ? result : *result.add_then();
    SetOutcome(step.outcome, one);
    one.set_revision((ready.update->separate ? step.revision : got.revision()).raw());
    one.set_expires_at_ms(step.expires_at == kNever ? 0 : step.expires_at);
    if (step.value) one.mutable_value()->assign(step.value.value());
    if (step.outcome == Outcome::kOk && ready.update->steps[i].action == Step::Action::kAdd)
      one.set_sum(step.number);
    bytes += one.value().size() + one.error().size() + kResultOverhead;
  }
  return bytes;
}

}  // namespace chord
