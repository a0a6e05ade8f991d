// Writes a stream of keys to a ring, for imports and restores.
#pragma once

#include <deque>
#include <future>
#include <memory>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "client/client.h"
#include "tools/cli/key_value.h"

namespace chord {

// Keeps a few batches in flight, in bounded memory. Writes of one key are applied in order.
class BulkWriter {
 public:
  // What becomes of a key that the ring has already.
  enum class Existing : uint8_t { kReplace, kKeep };

  BulkWriter(std::unique_ptr<Client> client, Existing existing)
      : client_(std::move(client)), existing_(existing) {}

  // Blocks while the ring is behind. After an error, only Finish may be called.
  absl::Status Add(KeyValue entry);

  // Waits for all that is in flight. `reading` is how the source ended: if it failed, entries that
  // weren't sent yet are dropped. The result is Unavailable only if nothing was applied.
  absl::Status Finish(absl::Status reading);

  // These count the entries before the first batch that failed.
  uint64_t written() const { return written_; }
  uint64_t kept() const { return kept_; }

 private:
  struct Batch {
    std::vector<Op> ops;
    absl::flat_hash_set<size_t> key_hashes;
    size_t bytes = 0;
    std::future<std::vector<OpResult>> results;
  };

  void Send();
  void AwaitOldest();
  void SettleUnknown(const std::vector<Op>& ops, std::vector<OpResult>& results);

  const std::unique_ptr<Client> client_;
  const Existing existing_;
  Batch next_;
  // Whether `next_` may have a key that is in flight.
  bool next_must_wait_ = false;
  std::deque<Batch> in_flight_;
  size_t bytes_in_flight_ = 0;
  uint64_t written_ = 0;
  uint64_t kept_ = 0;
  bool may_have_applied_ = false;
  absl::Status failure_;
};

}  // namespace chord
