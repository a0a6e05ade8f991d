#pragma once

#include <cstdint>
#include <deque>

#include "absl/container/flat_hash_set.h"
#include "chord/v1/kv.grpc.pb.h"
#include "node/core/get_run.h"
#include "node/server/host.h"

namespace chord {

// One client's Batch call. It stops reading while too much is unanswered or unsent, so a client
// that doesn't read holds up only itself. It deletes itself when the call is over.
class BatchStream {
 public:
  using Set = absl::flat_hash_set<BatchStream*>;

  // Waits for the next call, and is in `open` while that lasts.
  BatchStream(Host& host, v1::KeyValue::AsyncService& service, Set& open);

  // Reads, writes or finishes, as its state allows, at the end of this turn.
  void Wake();

 private:
  struct Ready {
    uint64_t id = 0;
    Result result;
    bool is_get = false;
    std::shared_ptr<const Update> update;
    v1::OperationResult::Code refusal = v1::OperationResult::OK;
    absl::Status cause;  // Of a refusal.
  };

  // One BatchRequest, until its gets are read.
  struct Input {
    absl::StatusOr<Member*> member;
    v1::OperationResult::Code refusal = v1::OperationResult::UNAVAILABLE;  // Without a member.
    Time deadline;
    GetRun gets;
    std::vector<uint64_t> get_ids;
  };

  void OnAccepted(bool ok);
  void OnRead(bool ok);
  void TakePlain(Input& input, const v1::PlainOperations& plain, RequestKind kind);
  // Returns false if the get takes a request.
  static bool TakeGet(Input& input, uint64_t id, std::string_view key);
  void Take(const Input& input, uint64_t id, absl::StatusOr<Request> request);
  bool HasRoom() const;
  void StartAll(Member& member);
  void StartOrQueue(Member& member, Request request);
  void StartGets(const std::shared_ptr<Input>& input);
  // For a get or a put.
  void Answer(uint64_t id, Result result, bool is_get);
  // Returns false if it can't go in the next response's columns.
  bool AnswerPlainly(uint64_t id, const Record& record, bool is_get);
  void NoteResultBytes(size_t bytes);
  bool HasOutput() const { return plain_bytes_ > 0 || !ready_.empty(); }
  void OnWritten(bool ok);
  void Start(Member& member, Request request);
  void Proceed();
  void Write();
  // Returns about how many bytes that takes.
  static size_t Fill(const Ready& ready, v1::OperationResult& result);

  Host& host_;
  v1::KeyValue::AsyncService& service_;
  Set& open_;
  grpc::ServerContext context_;
  grpc::ServerAsyncReaderWriter<v1::BatchResponse, v1::BatchRequest> stream_;
  v1::BatchRequest request_;
  v1::BatchResponse response_;

  std::vector<Request> requests_;  // About to start; their tickets are the client's ids.

  std::deque<Request> waiting_;  // For room.
  // Of recent values, or a guess at first. It stands in for the size of reads that are under way.
  size_t value_bytes_ = 1 << 20;
  size_t running_ = 0;
  size_t running_bytes_ = 0;
  std::deque<Ready> ready_;
  bool plain_ = false;      // The client takes plain results,
  size_t plain_bytes_ = 0;  // and `response_` holds so much of them.
  bool reading_ = false;
  bool writing_ = false;
  bool woken_ = false;
  bool input_ended_ = false;
  bool output_failed_ = false;
  bool finishing_ = false;

  Completion on_accepted_ = [this](bool ok) { OnAccepted(ok); };
  Completion on_read_ = [this](bool ok) { OnRead(ok); };
  Completion on_written_ = [this](bool ok) { OnWritten(ok); };
};

}  // namespace chord
