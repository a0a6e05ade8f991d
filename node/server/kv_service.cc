#include "node/server/kv_service.h"

#include "node/ring/limits.h"
#include "node/ring/partitioner.h"
#include "node/server/translate.h"

namespace chord {
namespace {

using Service = v1::KeyValue::AsyncService;

constexpr uint32_t kDefaultScanLimit = 1000;
constexpr uint32_t kMaxScanLimit = 10000;

absl::Status Submit(Member& member, absl::StatusOr<Request> request, Dispatcher::Callback done) {
  if (!request.ok()) return request.status();
  member.Submit(std::move(*request), std::move(done));
  return absl::OkStatus();
}

absl::Status Start(Member& member, const v1::GetRequest& get, Time deadline,
                   Dispatcher::Callback done) {
  return Submit(member, ToRequest(v1::Operation::GET, get.key(), {}, 0, deadline), std::move(done));
}

absl::Status Start(Member& member, const v1::PutRequest& put, Time deadline,
                   Dispatcher::Callback done) {
  v1::Operation::Kind kind = put.if_absent() ? v1::Operation::PUT_IF_ABSENT : v1::Operation::PUT;
  if (put.has_if_revision()) kind = v1::Operation::PUT_IF_REVISION;
  return Submit(member, ToRequest(kind, put.key(), put.value(), put.if_revision(), deadline),
                std::move(done));
}

absl::Status Start(Member& member, const v1::DeleteRequest& erase, Time deadline,
                   Dispatcher::Callback done) {
  return Submit(member, ToRequest(v1::Operation::DELETE, erase.key(), {}, 0, deadline),
                std::move(done));
}

absl::Status Start(Member& member, const v1::ScanRequest& scan, Time deadline,
                   Dispatcher::Callback done) {
  if (!member.Is(scan.ring_uid(), NodeId::kNone)) {
    return absl::AbortedError("this address now has a node of another ring");
  }
  const Position from = scan.cursor().empty() ? Position(kUserSpace) : scan.cursor();
  if (!Arc::UserKeys().Contains(from) || from.size() > 2 * kMaxKeyBytes) {
    return absl::InvalidArgumentError("the cursor is not one that a scan returned");
  }
  const uint32_t limit = scan.limit() == 0 ? kDefaultScanLimit : scan.limit();
  member.Scan(from, std::min(limit, kMaxScanLimit), deadline, std::move(done));
  return absl::OkStatus();
}

void Fill(const Result& result, v1::GetResponse& response) {
  response.set_found(result.outcome == Outcome::kOk);
  if (response.found()) response.mutable_value()->assign(result.record.value());
  response.set_revision(RevisionOf(result));
}

void Fill(const Result& result, v1::PutResponse& response) {
  response.set_applied(result.outcome == Outcome::kOk);
  response.set_revision(RevisionOf(result));
}

void Fill(const Result& result, v1::DeleteResponse& response) {
  response.set_deleted(result.outcome == Outcome::kOk);
}

void Fill(const Result& result, v1::ScanResponse& response) {
  for (const Record& record : result.page->records) {
    v1::Entry& entry = *response.add_entries();
    entry.mutable_key()->assign(Partitioner::KeyAt(record.position()));
    entry.mutable_value()->assign(record.value());
    entry.set_revision(record.revision().raw());
  }
  if (result.page->end < kLocalSpace) response.set_next_cursor(result.page->end);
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
    const absl::Status started = !member.ok()
                                     ? member.status()
                                     : Start(**member, request_, DeadlineOf(context_),
                                             [this](const Result& result) { Answer(result); });
    if (!started.ok()) writer_.FinishWithError(ToGrpc(started), &on_finished_);
  }

  void Answer(const Result& result) {
    if (const absl::Status failure = FailureOf(result.outcome); !failure.ok()) {
      return writer_.FinishWithError(ToGrpc(failure), &on_finished_);
    }
    Out response;
    Fill(result, response);
    writer_.Finish(response, grpc::Status::OK, &on_finished_);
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
  constexpr std::chrono::milliseconds kReturnTrip{200};
  constexpr std::chrono::hours kNoDeadline{24 * 366};
  const auto now = std::chrono::system_clock::now();
  if (context.deadline() > now + kNoDeadline) return MonotonicNow() + kDefaultTimeout;
  const auto left = std::chrono::duration_cast<Duration>(context.deadline() - now);
  return MonotonicNow() + left - std::min<Duration>(left / 4, kReturnTrip);
}

KvService::KvService(Host& host, Service& service) {
  // Calls that arrive together are taken in one turn only if enough are waited for.
  constexpr int kCallsAwaited = 16;
  for (int i = 0; i < kCallsAwaited; ++i) {
    new UnaryCall<v1::GetRequest, v1::GetResponse, &Service::RequestGet>(host, service);
    new UnaryCall<v1::PutRequest, v1::PutResponse, &Service::RequestPut>(host, service);
    new UnaryCall<v1::DeleteRequest, v1::DeleteResponse, &Service::RequestDelete>(host, service);
  }
  new UnaryCall<v1::ScanRequest, v1::ScanResponse, &Service::RequestScan>(host, service);
  new BatchStream(host, service, streams_);
}

void KvService::WakeStreams() {
  for (BatchStream* stream : streams_) stream->Wake();
}

}  // namespace chord
