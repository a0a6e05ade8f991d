#include "tools/cli/bulk_writer.h"

#include "absl/algorithm/container.h"
#include "node/ring/limits.h"

namespace chord {
namespace {

constexpr size_t kBatchEntries = 4096;
constexpr size_t kBatchBytes = 2 << 20;
constexpr size_t kMostBatchesInFlight = 4;
constexpr size_t kMostBytesInFlight = kMostBatchesInFlight * kBatchBytes;
constexpr int kMostTriesToSettle = 3;

}  // namespace

absl::Status BulkWriter::Add(KeyValue entry) {
  const size_t hash = absl::Hash<std::string>()(entry.key);
  for (const Batch& batch : in_flight_) next_must_wait_ |= batch.key_hashes.contains(hash);
  next_.key_hashes.insert(hash);
  next_.bytes += entry.bytes();

  Op put = Op::Put(std::move(entry.key), std::move(entry.value));
  if (existing_ == Existing::kKeep) put = std::move(put).IfAbsent();
  // Redis commands can set later deadlines than the API takes.
  if (entry.expires_at_ms)
    put = std::move(put).ExpiringAt(std::min(*entry.expires_at_ms, kLatestDeadlineMs));
  next_.ops.push_back(std::move(put));
  if (next_.ops.size() >= kBatchEntries || next_.bytes >= kBatchBytes) Send();
  return failure_;
}

absl::Status BulkWriter::Finish(absl::Status reading) {
  if (reading.ok() && !next_.ops.empty()) Send();
  while (!in_flight_.empty()) AwaitOldest();
  absl::Status status = failure_.ok() ? std::move(reading) : failure_;
  if (absl::IsUnavailable(status) && may_have_applied_) return absl::UnknownError(status.message());
  return status;
}

void BulkWriter::Send() {
  while (!in_flight_.empty() && (next_must_wait_ || in_flight_.size() >= kMostBatchesInFlight ||
                                 bytes_in_flight_ + next_.bytes > kMostBytesInFlight)) {
    AwaitOldest();
  }
  if (!failure_.ok()) return;
  next_must_wait_ = false;
  bytes_in_flight_ += next_.bytes;
  Batch& batch = in_flight_.emplace_back(std::exchange(next_, {}));
  next_.ops.reserve(batch.ops.size());
  next_.key_hashes.reserve(batch.ops.size());

  const auto promise = std::make_shared<std::promise<std::vector<OpResult>>>();
  batch.results = promise->get_future();
  client_->RunBatchAsync(
      existing_ == Existing::kKeep ? batch.ops : std::exchange(batch.ops, {}),
      [promise](std::vector<OpResult> results) { promise->set_value(std::move(results)); });
}

void BulkWriter::AwaitOldest() {
  Batch batch = std::move(in_flight_.front());
  in_flight_.pop_front();
  bytes_in_flight_ -= batch.bytes;
  std::vector<OpResult> results = batch.results.get();
  may_have_applied_ = may_have_applied_ || absl::c_any_of(results, [](const OpResult& result) {
                        return result.status.ok() || absl::IsUnknown(result.status);
                      });
  if (existing_ == Existing::kKeep && failure_.ok()) SettleUnknown(batch.ops, results);

  uint64_t kept = 0;
  for (const OpResult& result : results) {
    if (absl::IsFailedPrecondition(result.status)) {
      ++kept;
    } else {
      failure_.Update(result.status);
    }
  }
  if (!failure_.ok()) return;
  kept_ += kept;
  written_ += results.size() - kept;
}

// A put that needs its key to be absent overwrites nothing, however late or often it is applied.
// So unlike other writes, it can be sent again. The get tells whether the first one got through.
void BulkWriter::SettleUnknown(const std::vector<Op>& ops, std::vector<OpResult>& results) {
  for (int tries = 0; tries < kMostTriesToSettle; ++tries) {
    std::vector<size_t> unknown;
    std::vector<Op> again;
    for (size_t i = 0; i < ops.size(); ++i) {
      if (!absl::IsUnknown(results[i].status)) continue;
      unknown.push_back(i);
      again.push_back(ops[i]);
      again.push_back(Op::Get(ops[i].key));
    }
    if (unknown.empty()) return;
    const std::vector<OpResult> answers = client_->RunBatch(std::move(again));
    for (size_t i = 0; i < unknown.size(); ++i) {
      const OpResult& put = answers[2 * i];
      const OpResult& get = answers[2 * i + 1];
      const bool is_there = get.status.ok() && get.value == ops[unknown[i]].value;
      results[unknown[i]].status = is_there ? absl::OkStatus() : put.status;
    }
  }
}

}  // namespace chord
