#include "client/connection.h"

#include "fmt/core.h"
#include "node/rpc/plain.h"

namespace chord {
namespace {

using std::chrono::milliseconds;

constexpr size_t kMaxUnanswered = 8192;
constexpr size_t kRequestBytes = 1 << 20;
constexpr milliseconds kAvoidFor{50};
constexpr milliseconds kStall{300};

v1::Operation::Kind KindOf(Op::Kind kind) {
  switch (kind) {
    case Op::Kind::kGet:
      return v1::Operation::GET;
    case Op::Kind::kPut:
      return v1::Operation::PUT;
    case Op::Kind::kIncrement:
      return v1::Operation::INCREMENT;
    case Op::Kind::kExpire:
      return v1::Operation::EXPIRE;
    case Op::Kind::kDelete:
      return v1::Operation::DELETE;
  }
  return v1::Operation::KIND_UNSPECIFIED;
}

void Encode(const Op& op, v1::Operation& operation) {
  operation.set_kind(KindOf(op.kind));
  if (op.kind == Op::Kind::kPut) operation.set_value(op.value);
  if (op.kind == Op::Kind::kIncrement) operation.set_by(op.by);
  if (op.condition == Op::Condition::kAbsent) operation.set_if_absent(true);
  if (op.condition == Op::Condition::kRevision) operation.set_if_revision(op.revision);
  if (op.condition == Op::Condition::kValue) operation.set_if_value(op.expected);
  if (op.expiry == Op::Expiry::kKeep) operation.set_keep_deadline(true);
  if (op.expiry == Op::Expiry::kAfter) operation.set_ttl_ms(op.expiry_ms);
  if (op.expiry == Op::Expiry::kAt) operation.set_expires_at_ms(op.expiry_ms);
}

// With as many of the next operations on its key as fit. Returns their size.
size_t EncodeWithFollowers(OpRef first, v1::Operation& operation) {
  constexpr uint32_t kMostFollowers = 1000;
  Encode(first.op(), operation);
  operation.set_key(first.op().key);
  operation.set_stale(first.op().stale);
  size_t bytes = first.op().key.size() + first.op().value.size() + first.op().expected.size();
  first.followers() = 0;
  for (OpRef next = first.next(); next.call != nullptr && first.followers() < kMostFollowers;
       next = next.next()) {
    const size_t size = next.op().value.size() + next.op().expected.size();
    if (first.op().stale || next.op().stale || bytes + size > kRequestBytes) break;
    Encode(next.op(), *operation.add_then());
    bytes += size;
    ++first.followers();
  }
  return bytes;
}

bool IsPlain(OpRef ref) {
  const Op& op = ref.op();
  return op.kind <= Op::Kind::kPut && op.condition == Op::Condition::kNone &&
         op.expiry == Op::Expiry::kNever && !op.stale && op.value.size() < kLargestReusedValue &&
         ref.next().call == nullptr;
}

absl::Status StatusOf(const v1::OperationResult& reply) {
  switch (reply.code()) {
    case v1::OperationResult::OK:
      return absl::OkStatus();
    case v1::OperationResult::NOT_FOUND:
      return absl::NotFoundError("");
    case v1::OperationResult::CONDITION_FAILED:
      return absl::FailedPreconditionError("");
    case v1::OperationResult::INVALID:
      return absl::InvalidArgumentError(reply.error());
    case v1::OperationResult::UNAVAILABLE:
    case v1::OperationResult::WRONG_NODE:
      return absl::UnavailableError(reply.error());
    default:
      return absl::UnknownError(reply.error());
  }
}

void Decode(v1::OperationResult& reply, OpResult& result) {
  result.status = StatusOf(reply);
  result.revision = reply.revision();
  result.expires_at_ms = reply.expires_at_ms();
  result.sum = reply.sum();
  result.hops = reply.hops();
  if (!reply.value().empty()) result.value = std::move(*reply.mutable_value());
}

}  // namespace

Connection::Connection(Owner& owner, Dialer& dialer, grpc::CompletionQueue& queue,
                       std::string address)
    : owner_(owner), dialer_(dialer), queue_(queue), address_(std::move(address)) {
  // Nothing is sent until the node has accepted the stream. So a write is never in doubt merely
  // because a node was already down.
  on_started_ = [this](bool ok) {
    if (!ok) return OnRead(false);
    stream_->ReadInitialMetadata(&on_accepted_);
  };
  on_accepted_ = [this](bool ok) {
    if (!ok || state_ != State::kOpening) return OnRead(false);
    state_ = State::kOpen;
    takes_plain_ = context_->GetServerInitialMetadata().contains(kPlainMetadata);
    failure_ = absl::OkStatus();
    stream_->Read(&response_, &on_read_);
  };
  on_written_ = [this](bool ok) {
    writing_ = false;
    if (!ok || state_ != State::kOpen) Close();
  };
}

void Connection::Expect(uint64_t ring_uid, NodeId node) {
  ring_uid_ = ring_uid;
  node_ = node;
}

bool Connection::Usable(Time now) {
  if (now < avoid_until_) return false;
  if (state_ == State::kClosed) Open();
  return state_ == State::kOpen;
}

bool Connection::Stalled(Time now) const {
  return unanswered_ > 0 && now - waiting_since_ > kStall;
}

void Connection::Open() {
  state_ = State::kOpening;
  reading_ = true;
  channel_ = dialer_.Open(address_);
  stream_.reset();
  context_ = std::make_unique<grpc::ClientContext>();
  stream_ = v1::KeyValue::NewStub(channel_)->PrepareAsyncBatch(context_.get(), &queue_);
  stream_->StartCall(&on_started_);
}

void Connection::Flush() {
  if (state_ != State::kOpen || writing_ || queued_.empty() || unanswered_ >= kMaxUnanswered)
    return;
  const Time now = MonotonicNow();
  if (unanswered_ == 0) waiting_since_ = now;
  const Time deadline = queued_.front().call->deadline;
  const Duration left = std::max<Duration>(deadline - now, {});
  const Duration slack = left - LessReturnTrip(left);
  // Clear would free the columns.
  request_.clear_operations();
  if (request_.has_gets()) request_.mutable_gets()->Clear();
  if (request_.has_puts()) request_.mutable_puts()->Clear();
  request_.set_timeout_ms(std::max<int64_t>(Millis(left - slack), 1));
  request_.set_ring_uid(ring_uid_);
  request_.set_node_id(Raw(node_));

  bool reusable = true;
  for (size_t bytes = 0; !queued_.empty() && bytes < kRequestBytes && unanswered_ < kMaxUnanswered;
       queued_.pop_front()) {
    const OpRef ref = queued_.front();
    if (std::chrono::abs(ref.call->deadline - deadline) > slack / 2) break;
    const size_t size = Add(ref, first_id_ + sent_.size());
    bytes += size;
    reusable = reusable && size < kLargestReusedValue;
    sent_.push_back(ref);
    ++unanswered_;
  }
  writing_ = true;
  stream_->Write(request_, &on_written_);
  if (!reusable) request_ = {};
}

size_t Connection::Add(OpRef ref, uint64_t id) {
  if (!takes_plain_ || !IsPlain(ref)) {
    v1::Operation& operation = *request_.add_operations();
    operation.set_id(id);
    return EncodeWithFollowers(ref, operation);
  }
  const Op& op = ref.op();
  if (op.kind == Op::Kind::kGet) {
    AddGet(*request_.mutable_gets(), id, op.key);
  } else {
    AddPut(*request_.mutable_puts(), id, op.key, op.value);
  }
  return op.key.size() + op.value.size();
}

void Connection::OnRead(bool ok) {
  if (!ok) {
    reading_ = false;
    return Close();
  }
  waiting_since_ = MonotonicNow();
  for (v1::OperationResult& reply : *response_.mutable_results()) OnResult(reply);
  ForEachResult(response_.plain(), [this](uint64_t id, uint64_t revision, std::string_view value) {
    const OpRef op = TakeSent(id);
    if (op.call == nullptr) return;
    OpResult& result = op.result();
    if (!result.status.ok()) result = {};  // From an earlier attempt.
    result.value = std::string(value);
    result.revision = revision;
    owner_.Finish(op, op);
  });
  for (; !sent_.empty() && sent_.front().call == nullptr; ++first_id_) sent_.pop_front();
  stream_->Read(&response_, &on_read_);
}

OpRef Connection::TakeSent(uint64_t id) {
  const uint64_t index = id - first_id_;
  if (index >= sent_.size() || sent_[index].call == nullptr) return {};
  --unanswered_;
  return std::exchange(sent_[index], {});
}

void Connection::OnResult(v1::OperationResult& reply) {
  const OpRef op = TakeSent(reply.id());
  if (op.call == nullptr) return;
  OpResult& result = op.result();
  Decode(reply, result);
  const bool refused = absl::IsUnavailable(result.status);
  if (refused || reply.hops() > 0) owner_.Doubt();
  if (absl::IsUnknown(result.status) && op.followers() > 0)
    return Lose(op, "its leader didn't confirm it in time");
  if (!refused) {
    OpRef last = op;
    for (uint32_t i = 0; i < std::min<uint32_t>(op.followers(), reply.then_size()); ++i) {
      last = last.next();
      Decode(*reply.mutable_then(static_cast<int>(i)), last.result());
      last.result().hops = result.hops;
    }
    return owner_.Finish(op, last);
  }
  avoid_until_ = waiting_since_ + kAvoidFor;
  failure_ = result.status;
  if (reply.code() == v1::OperationResult::WRONG_NODE) node_ = NodeId::kNone;
  owner_.Retry(op);
}

void Connection::Abort() {
  if (state_ == State::kClosed) return;
  context_->TryCancel();
  if (state_ != State::kClosing) Close();
}

// The stream is finished once neither a read nor a write is pending.
void Connection::Close() {
  state_ = State::kClosing;
  if (!reading_ && !writing_) stream_->Finish(&status_, &on_finished_);
}

void Connection::OnFinished() {
  state_ = State::kClosed;
  avoid_until_ = MonotonicNow() + kAvoidFor;
  const Dialer::Failure explained = dialer_.Explain(address_, status_);
  failure_ = explained.status;
  first_id_ += sent_.size();
  unanswered_ = 0;
  for (const OpRef op : std::exchange(sent_, {})) {
    if (op.call == nullptr) continue;
    if (status_.ok() || !op.writes_with_followers()) {
      queued_.push_back(op);
    } else {
      Lose(op, std::string(failure_.message()));
    }
  }
  for (const OpRef op : std::exchange(queued_, {})) {
    op.result().status = failure_;
    owner_.Retry(op);
  }
  owner_.Doubt();
  if (explained.mismatch) owner_.OnTlsMismatch(failure_);
}

void Connection::Lose(OpRef op, const std::string& cause) {
  OpRef last = op;
  for (uint32_t left = op.followers();; --left, last = last.next()) {
    last.result().status = last.writes()
                               ? absl::UnknownError("the write's outcome is unknown: " + cause)
                               : absl::UnavailableError(cause);
    if (left == 0) return owner_.Finish(op, last);
  }
}

Time Connection::Expire(Time now) {
  const std::string cause = fmt::format("the node at {} didn't answer in time", address_);
  const bool silent = Stalled(now);
  Time earliest = Time::max();
  for (OpRef& op : sent_) {
    if (op.call == nullptr) continue;
    if (now < op.call->deadline) {
      earliest = std::min(earliest, op.call->deadline);
      continue;
    }
    --unanswered_;
    Lose(std::exchange(op, {}), cause);
  }
  for (const OpRef op : std::exchange(queued_, {})) {
    if (now < op.call->deadline) {
      earliest = std::min(earliest, op.call->deadline);
      queued_.push_back(op);
    } else {
      op.result().status = absl::UnavailableError(cause);
      owner_.Finish(op, op);
    }
  }
  // Nothing is lost by starting afresh, and then nothing is sent until the node shows itself.
  if (silent && unanswered_ == 0) Abort();
  return earliest;
}

}  // namespace chord
