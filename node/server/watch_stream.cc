#include "node/server/watch_stream.h"

#include "node/core/key_watch.h"
#include "node/server/translate.h"

namespace chord {
namespace {

// It deletes itself once its own work and the call have both ended.
class WatchStream {
 public:
  WatchStream(Host& host, v1::KeyValue::AsyncService& service)
      : host_(host), service_(service), writer_(&context_) {
    grpc::ServerCompletionQueue* queue = &host.loop.queue();
    context_.AsyncNotifyWhenDone(&on_call_ended_);
    service.RequestWatch(&context_, &request_, &writer_, queue, queue, &on_accepted_);
  }

 private:
  void Start() {
    const absl::StatusOr<Member*> member = host_.Serving();
    absl::Status status = member.status();
    status.Update(CheckSizes(request_.key(), {}));
    if (status.ok() && !(*member)->Is(request_.ring_uid(), NodeId::kNone))
      status = OtherRingError();
    if (!status.ok()) return Finish(status);
    const Position position = (*member)->partitioner().PositionOf(request_.key());
    if (request_.has_after()) {
      watch_.emplace(position, request_.after().exists(), Stamp(request_.after().revision()));
    } else {
      watch_.emplace(position);
    }
    Poll();
  }

  void Poll() {
    if (call_ended_) return OnWorkEnded();
    if (host_.closing()) return Finish(absl::AbortedError("this node is stopping"));
    (*host_.Serving())
        ->Submit(watch_->Next(host_.loop.now() + kDefaultTimeout),
                 [this](const Result& result) { OnChanges(result); });
  }

  void OnChanges(const Result& result) {
    if (call_ended_) return OnWorkEnded();
    if (!result.page) return Finish(FailureOf(result.outcome));
    v1::WatchResponse response;
    for (const Record& change : watch_->Accept(*result.page)) {
      v1::KeyState& state = *response.add_states();
      state.set_exists(change.live());
      state.mutable_value()->assign(change.value());
      state.set_revision(change.revision().raw());
      state.set_expires_at_ms(DeadlineOrZero(change));
    }
    if (response.states().empty() && !request_.heartbeats()) return Poll();
    writer_.Write(response, &on_written_);
  }

  void Finish(const absl::Status& status) { writer_.Finish(ToGrpc(status), &on_finished_); }

  void OnWorkEnded() {
    work_ended_ = true;
    if (call_ended_) delete this;
  }

  Host& host_;
  v1::KeyValue::AsyncService& service_;
  grpc::ServerContext context_;
  v1::WatchRequest request_;
  grpc::ServerAsyncWriter<v1::WatchResponse> writer_;
  std::optional<KeyWatch> watch_;
  bool call_ended_ = false;
  bool work_ended_ = false;

  Completion on_accepted_ = [this](bool ok) {
    if (!ok) return;  // The server is shutting down, and the process with it.
    new WatchStream(host_, service_);
    Start();
  };
  Completion on_written_ = [this](bool ok) { ok ? Poll() : OnWorkEnded(); };
  Completion on_finished_ = [this](bool) { OnWorkEnded(); };
  Completion on_call_ended_ = [this](bool) {
    call_ended_ = true;
    if (work_ended_) delete this;
  };
};

}  // namespace

void AwaitWatches(Host& host, v1::KeyValue::AsyncService& service) {
  new WatchStream(host, service);
}

}  // namespace chord
