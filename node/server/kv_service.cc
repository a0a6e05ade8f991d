#include "node/server/kv_service.h"

#include "node/ring/limits.h"
#include "node/ring/partitioner.h"
#include "node/server/translate.h"
#include "node/server/watch_stream.h"

namespace chord {
namespace {

using Service = v1::KeyValue::AsyncService;

constexpr uint32_t kDefaultScanLimit = 1000;
constexpr uint32_t kMaxScanLimit = 10000;

template <typename In>
constexpr v1::Operation::Kind kKindOf = v1::Operation::GET;
template <>
constexpr auto kKindOf<v1::PutRequest> = v1::Operation::PUT;
template <>
constexpr auto kKindOf<v1::DeleteRequest> = v1::Operation::DELETE;
template <>
constexpr auto kKindOf<v1::IncrementRequest> = v1::Operation::INCREMENT;
template <>
constexpr auto kKindOf<v1::ExpireRequest> = v1::Operation::EXPIRE;

template <typename In>
absl::Status Start(Member& member, const In& message, Time deadline, Dispatcher::Callback done) {
  absl::StatusOr<Request> request = ToRequest(member.partitioner(), kKindOf<In>, message);
  if (!request.ok()) return request.status();
  request->deadline = deadline;
  member.Submit(std::move(*request), std::move(done));
  return absl::OkStatus();
}

absl::Status Start(Member& member, const v1::ScanRequest& scan, Time deadline,
                   Dispatcher::Callback done) {
  if (!member.Is(scan.ring_uid(), NodeId::kNone)) return OtherRingError();
  for (const std::string* bound : {&scan.prefix(), &scan.from(), &scan.to()}) {
    if (absl::Status size = CheckSizes(*bound, {}); !size.ok()) return size;
  }
  const Position from = scan.cursor().empty() ? Position(kUserSpace) : scan.cursor();
  if (!Arc::UserKeys().Contains(from) || from.size() > 2 * kMaxKeyBytes) {
    return absl::InvalidArgumentError("the cursor is not one that a scan returned");
  }
  member.Scan(
      {.kind = scan.keys_only() ? RequestKind::kScanKeys : RequestKind::kScan,
       .arcs = {member.partitioner()
                    .ArcOf(scan.prefix(), scan.from(), scan.to())
                    .Intersect({from, Position(kLocalSpace)})},
       .limit = std::min(scan.limit() == 0 ? kDefaultScanLimit : scan.limit(), kMaxScanLimit),
       .timeout = deadline - MonotonicNow()},
      std::move(done));
  return absl::OkStatus();
}

v1::GetResponse ResponseTo(const v1::GetRequest&, const Result& result, const Member&) {
  v1::GetResponse response;
  response.set_found(result.outcome == Outcome::kOk);
  response.mutable_value()->assign(result.record.value());
  response.set_revision(result.revision().raw());
  response.set_expires_at_ms(DeadlineOrZero(result.record));
  return response;
}

template <typename Response>
Response Applied(const Result& result) {
  Response response;
  response.set_applied(result.only_outcome() == Outcome::kOk);
  response.set_revision(result.revision().raw());
  return response;
}

v1::PutResponse ResponseTo(const v1::PutRequest&, const Result& result, const Member&) {
  return Applied<v1::PutResponse>(result);
}

v1::ExpireResponse ResponseTo(const v1::ExpireRequest&, const Result& result, const Member&) {
  return Applied<v1::ExpireResponse>(result);
}

v1::DeleteResponse ResponseTo(const v1::DeleteRequest&, const Result& result, const Member&) {
  v1::DeleteResponse response;
  response.set_deleted(result.only_outcome() == Outcome::kOk);
  response.set_revision(result.revision().raw());
  return response;
}

v1::IncrementResponse ResponseTo(const v1::IncrementRequest&, const Result& result, const Member&) {
  v1::IncrementResponse response;
  response.set_value(result.steps[0].number);
  response.set_revision(result.revision().raw());
  return response;
}

v1::ScanResponse ResponseTo(const v1::ScanRequest& scan, const Result& result,
                            const Member& member) {
  v1::ScanResponse response;
  for (const Record& record : result.page->records) {
    const std::string_view key = member.partitioner().KeyAt(record.position());
    if (!key.starts_with(scan.prefix()) || key < scan.from() ||
        (!scan.to().empty() && key >= scan.to())) {
      continue;
    }
    v1::Entry& entry = *response.add_entries();
    entry.mutable_key()->assign(key);
    entry.mutable_value()->assign(record.value());
    entry.set_revision(record.revision().raw());
    entry.set_expires_at_ms(DeadlineOrZero(record));
  }
  if (result.page->end < kLocalSpace) response.set_next_cursor(result.page->end);
  return response;
}

// One call, from being waited for until it is answered. It deletes itself.
template <typename In, typename Out, auto kAwait>
class UnaryCall {
 public:
  UnaryCall(Host& host, Service& service) : host_(host), service_(service), writer_(&context_) {
    grpc::ServerCompletionQueue* queue = &host.loop.queue();
    (service.*kAwait)(&context_, &request_, &writer_, queue, queue, &on_accepted_);
  }

 private:
  void Run() {
    const absl::StatusOr<Member*> member = host_.Serving();
    const absl::Status started =
        !member.ok()
            ? member.status()
            : Start(**member, request_, DeadlineOf(context_),
                    [this, serving = *member](const Result& result) { Answer(result, *serving); });
    if (!started.ok()) writer_.FinishWithError(ToGrpc(started), &on_finished_);
  }

  void Answer(const Result& result, const Member& member) {
    if (const absl::Status failure = FailureOf(result.only_outcome()); !failure.ok()) {
      return writer_.FinishWithError(ToGrpc(failure), &on_finished_);
    }
    writer_.Finish(ResponseTo(request_, result, member), grpc::Status::OK, &on_finished_);
  }

  Host& host_;
  Service& service_;
  grpc::ServerContext context_;
  In request_;
  grpc::ServerAsyncResponseWriter<Out> writer_;
  Completion on_accepted_ = [this](bool ok) {
    if (!ok) return on_finished_(false);
    new UnaryCall(host_, service_);
    Run();
  };
  Completion on_finished_ = [this](bool) { delete this; };
};

}  // namespace

Time DeadlineOf(const grpc::ServerContext& context) {
  constexpr std::chrono::hours kNoDeadline{24 * 366};
  const auto now = std::chrono::system_clock::now();
  if (context.deadline() > now + kNoDeadline) return MonotonicNow() + kDefaultTimeout;
  const auto left = std::chrono::duration_cast<Duration>(context.deadline() - now);
  return MonotonicNow() + LessReturnTrip(left);
}

KvService::KvService(Host& host, Service& service) {
  // Calls that arrive together are taken in one turn only if enough are waited for.
  constexpr int kCallsAwaited = 16;
  for (int i = 0; i < kCallsAwaited; ++i) {
    new UnaryCall<v1::GetRequest, v1::GetResponse, &Service::RequestGet>(host, service);
    new UnaryCall<v1::PutRequest, v1::PutResponse, &Service::RequestPut>(host, service);
    new UnaryCall<v1::DeleteRequest, v1::DeleteResponse, &Service::RequestDelete>(host, service);
    new UnaryCall<v1::IncrementRequest, v1::IncrementResponse, &Service::RequestIncrement>(host,
                                                                                           service);
    new UnaryCall<v1::ExpireRequest, v1::ExpireResponse, &Service::RequestExpire>(host, service);
  }
  new UnaryCall<v1::ScanRequest, v1::ScanResponse, &Service::RequestScan>(host, service);
  AwaitWatches(host, service);
  new BatchStream(host, service, streams_);
}

void KvService::WakeStreams() {
  for (BatchStream* stream : streams_) stream->Wake();
}

}  // namespace chord
