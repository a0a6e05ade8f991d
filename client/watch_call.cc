#include "client/watch_call.h"

#include <deque>
#include <optional>
#include <thread>

#include "chord/v1/admin.grpc.pb.h"
#include "chord/v1/kv.grpc.pb.h"
#include "fmt/core.h"
#include "node/ring/limits.h"

namespace chord {
namespace {

using std::chrono::milliseconds;

constexpr milliseconds kSilence{3500};  // Heartbeats come every 2 seconds.
constexpr milliseconds kPause{25};
constexpr milliseconds kRingTimeout{1000};

// One call to one node. Exactly one operation on it is pending until it ends.
class Stream {
 public:
  Stream(const std::shared_ptr<grpc::Channel>& channel, const v1::WatchRequest& request)
      : reader_(v1::KeyValue::NewStub(channel)->AsyncWatch(&context_, request, &queue_,
                                                           &on_started_)) {}

  ~Stream() {
    context_.TryCancel();
    while (!ended_) Advance(kSilence);
    queue_.Shutdown();
    Advance({});
  }

  // Returns whether anything happened in that time.
  bool Advance(Duration wait) {
    bool ok = false;
    Completion* completion = NextCompletion(queue_, wait, ok);
    if (completion != nullptr) (*completion)(ok);
    return completion != nullptr;
  }

  std::optional<v1::WatchResponse> TakeResponse() { return std::exchange(received_, {}); }
  const grpc::Status* end() const { return ended_ ? &status_ : nullptr; }

 private:
  grpc::CompletionQueue queue_;
  grpc::ClientContext context_;
  v1::WatchResponse response_;
  std::optional<v1::WatchResponse> received_;
  grpc::Status status_;
  bool ended_ = false;

  Completion on_finished_ = [this](bool) { ended_ = true; };
  Completion on_started_ = [this](bool ok) {
    ok ? reader_->Read(&response_, &on_read_) : reader_->Finish(&status_, &on_finished_);
  };
  Completion on_read_ = [this](bool ok) {
    if (ok) received_ = std::move(response_);
    on_started_(ok);
  };
  std::unique_ptr<grpc::ClientAsyncReader<v1::WatchResponse>> reader_;
};

class WatchCall final : public Watcher {
 public:
  WatchCall(std::string key, Endpoints& endpoints, bool learn_ring, Duration timeout)
      : endpoints_(endpoints), learn_ring_(learn_ring), timeout_(timeout) {
    request_.set_key(std::move(key));
    request_.set_heartbeats(true);
  }

  absl::StatusOr<KeyState> Next(milliseconds wait) override {
    if (absl::Status size = CheckSizes(request_.key(), {}); !size.ok()) return size;
    const Time give_up = wait == milliseconds::max() ? Time::max() : MonotonicNow() + Bounded(wait);
    while (states_.empty()) {
      const Time started = MonotonicNow();
      if (!stream_) Open();
      const bool stirred = stream_->Advance(
          std::min({give_up - started, kSilence - silent_for_, timeout_ - lost_for_}));
      const Duration waited = MonotonicNow() - started;
      silent_for_ += waited;
      if (!confirmed_) lost_for_ += waited;
      if (std::optional<v1::WatchResponse> response = stream_->TakeResponse()) {
        Accept(*response);
      } else if (stream_->end() != nullptr || (!stirred && silent_for_ >= kSilence)) {
        MoveOn();
      }
      if (lost_for_ >= timeout_) {
        lost_for_ = {};
        return absl::UnavailableError(cause_.empty() ? "the key is unavailable" : cause_);
      }
      if (states_.empty() && MonotonicNow() >= give_up)
        return absl::DeadlineExceededError("no change");
    }
    KeyState state = std::move(states_.front());
    states_.pop_front();
    return state;
  }

 private:
  void Open() {
    address_ = endpoints_.preferred();
    stream_.emplace(endpoints_.ChannelTo(address_), request_);
    silent_for_ = {};
  }

  void MoveOn() {
    const grpc::Status* end = stream_->end();
    cause_ = fmt::format("can't watch through the node at {} ({})", address_,
                         end != nullptr ? end->error_message() : "it doesn't answer");
    if (end != nullptr) {
      const Dialer::Failure failure = endpoints_.dialer().Explain(address_, *end);
      if (failure.mismatch) cause_ = std::string(failure.status.message());
      if (failure.mismatch && endpoints_.AllMismatched()) lost_for_ = timeout_;
    }
    stream_.reset();
    confirmed_ = false;
    endpoints_.Avoid(address_);
    std::this_thread::sleep_for(kPause);
    lost_for_ += kPause;
  }

  void Accept(v1::WatchResponse& response) {
    silent_for_ = lost_for_ = {};
    if (!std::exchange(confirmed_, true) && learn_ring_) LearnRing();
    for (v1::KeyState& state : *response.mutable_states()) {
      states_.push_back({state.exists(), std::move(*state.mutable_value()), state.revision(),
                         state.expires_at_ms()});
      request_.mutable_after()->set_exists(state.exists());
      request_.mutable_after()->set_revision(state.revision());
    }
  }

  void LearnRing() {
    v1::GetRingResponse ring;
    const absl::Status status =
        endpoints_.Call(address_, kRingTimeout, [&](const auto& channel, auto& context) {
          return v1::Admin::NewStub(channel)->GetRing(&context, {}, &ring);
        });
    if (!status.ok()) return;
    request_.set_ring_uid(ring.settings().uid());
    for (const v1::Member& member : ring.members()) {
      if (member.state() == v1::Member::UP) endpoints_.AddSpare(member.node().address());
    }
  }

  Endpoints& endpoints_;
  const bool learn_ring_;
  const Duration timeout_;
  v1::WatchRequest request_;
  std::string address_;
  std::optional<Stream> stream_;
  std::deque<KeyState> states_;
  bool confirmed_ = false;  // The stream has answered.
  // Only time spent waiting counts, since the reader may be away for long.
  Duration silent_for_{};
  Duration lost_for_{};
  std::string cause_;
};

}  // namespace

std::unique_ptr<Watcher> OpenWatch(std::string key, Endpoints& endpoints, bool learn_ring,
                                   Duration timeout) {
  return std::make_unique<WatchCall>(std::move(key), endpoints, learn_ring, timeout);
}

}  // namespace chord
