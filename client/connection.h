#pragma once

#include <deque>
#include <memory>
#include <string>

#include "chord/v1/kv.grpc.pb.h"
#include "client/call.h"
#include "node/rpc/dialer.h"

namespace chord {

// The batched stream to one node, opened again whenever it is needed. Whatever queues while one
// write is in flight goes in the next. Its owner serializes all calls and completions.
class Connection {
 public:
  class Owner {
   public:
    virtual ~Owner() = default;
    // The results are filled in from one operation to a later one on its key, or the same.
    virtual void Finish(OpRef first, OpRef last) = 0;
    // The operation was certainly not applied. Its result holds the cause.
    virtual void Retry(OpRef op) = 0;
    // Something suggests that the ring is not as it was.
    virtual void Doubt() = 0;
    // An attempt to connect has just failed, because the two ends disagree about TLS.
    virtual void OnTlsMismatch(const absl::Status& cause) = 0;
  };

  Connection(Owner& owner, Dialer& dialer, grpc::CompletionQueue& queue, std::string address);

  const std::string& address() const { return address_; }
  const std::shared_ptr<grpc::Channel>& channel() const { return channel_; }
  // Why it last failed, if it has since it last worked.
  const absl::Status& failure() const { return failure_; }

  // What its requests will say that they expect here; zeros match anything.
  void Expect(uint64_t ring_uid, NodeId node);

  // Whether to send by it now. If not, it starts connecting, when it is time to.
  bool Usable(Time now);
  bool closed() const { return state_ == State::kClosed; }
  // Whether the node has kept it waiting for long.
  bool Stalled(Time now) const;

  void Enqueue(OpRef op) { queued_.push_back(op); }
  void Flush();
  // Ends the operations whose time is up. Returns the earliest deadline of the rest.
  Time Expire(Time now);
  // Gives up on the stream, and on what is in flight.
  void Abort();

 private:
  enum class State { kClosed, kOpening, kOpen, kClosing };

  void Open();
  // Returns the bytes that it takes in `request_`.
  size_t Add(OpRef ref, uint64_t id);
  void OnRead(bool ok);
  // Null if it has been answered, or given up on.
  OpRef TakeSent(uint64_t id);
  void OnResult(v1::OperationResult& reply);
  void Close();
  void OnFinished();
  void Lose(OpRef op, const std::string& cause);

  Owner& owner_;
  Dialer& dialer_;
  grpc::CompletionQueue& queue_;
  const std::string address_;
  std::shared_ptr<grpc::Channel> channel_;
  std::unique_ptr<grpc::ClientContext> context_;
  std::unique_ptr<grpc::ClientAsyncReaderWriter<v1::BatchRequest, v1::BatchResponse>> stream_;
  v1::BatchRequest request_;
  v1::BatchResponse response_;
  grpc::Status status_;
  absl::Status failure_;

  State state_ = State::kClosed;
  bool takes_plain_ = false;
  bool writing_ = false;
  bool reading_ = false;
  Time avoid_until_;
  Time waiting_since_;
  uint64_t ring_uid_ = 0;
  NodeId node_ = NodeId::kNone;

  std::deque<OpRef> queued_;
  std::deque<OpRef> sent_;  // By id, from `first_id_`; null once answered.
  uint64_t first_id_ = 0;
  size_t unanswered_ = 0;

  Completion on_started_;
  Completion on_accepted_;
  Completion on_read_ = [this](bool ok) { OnRead(ok); };
  Completion on_written_;
  Completion on_finished_ = [this](bool) { OnFinished(); };
};

}  // namespace chord
