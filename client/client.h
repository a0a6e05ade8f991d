// ChordKV's C++ client. docs/api.md has examples.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace chord {

// One operation on one key. Keys (up to 64 KiB) and values (up to 16 MiB) are any bytes.
struct Op {
  enum class Kind : uint8_t { kGet, kPut, kPutIfAbsent, kPutIfRevision, kDelete };

  static Op Get(std::string key) { return {Kind::kGet, std::move(key)}; }
  static Op Put(std::string key, std::string value) {
    return {Kind::kPut, std::move(key), std::move(value)};
  }
  static Op PutIfAbsent(std::string key, std::string value) {
    return {Kind::kPutIfAbsent, std::move(key), std::move(value)};
  }
  static Op PutIfRevision(std::string key, std::string value, uint64_t revision) {
    return {Kind::kPutIfRevision, std::move(key), std::move(value), revision};
  }
  static Op Delete(std::string key) { return {Kind::kDelete, std::move(key)}; }

  Kind kind = Kind::kGet;
  std::string key;
  std::string value = {};
  uint64_t revision = 0;
};

struct OpResult {
  //   OK                  done; a write is on the disks of a majority of the key's replicas.
  //   NotFound            a get or delete of a missing key.
  //   FailedPrecondition  a conditional put's condition was not met.
  //   InvalidArgument     a limit was passed; nothing was applied.
  //   Unavailable         no leader answered in time; nothing was applied, so you may try again.
  //   Unknown             the write may have been applied, or may yet be. It is never retried.
  absl::Status status;
  // For a get.
  std::string value;
  // The key's revision after the operation, also when a condition failed; 0 if it doesn't exist.
  uint64_t revision = 0;
  // How many other nodes the contacted one had to ask; 0 when it led the key.
  uint32_t hops = 0;
};

struct ScanPage {
  struct Entry {
    std::string key;
    std::string value;
    uint64_t revision = 0;
  };
  // May be empty before the scan is complete.
  std::vector<Entry> entries;
  // Empty when the scan is complete.
  std::string next_cursor;
};

struct ClientOptions {
  // HOST:PORT of any nodes of the ring. One that is up is enough.
  std::vector<std::string> nodes = {"127.0.0.1:7400"};
  // How long a call waits out elections and unreachable nodes, unless it has its own timeout.
  std::chrono::milliseconds timeout = std::chrono::seconds(10);
  // Learn the ring and go straight to each key's leader. Without it, only `nodes` are dialled.
  bool cache_ring = true;
};

class Endpoints;
class Engine;

// Safe to use from many threads, and meant to be shared: calls that overlap travel together.
//
// Callbacks run on the client's own thread or, if the call is refused at once, on the caller's.
// They may start asynchronous calls, but must not block, make blocking calls or destroy the client.
class Client {
 public:
  using Timeout = std::optional<std::chrono::milliseconds>;

  // Fails only on a malformed address. Connections are made in the background.
  static absl::StatusOr<std::unique_ptr<Client>> Create(const ClientOptions& options);

  // Ends calls that are in flight, as Unavailable or Unknown, and runs their callbacks.
  ~Client();

  OpResult Get(std::string key) { return Run(Op::Get(std::move(key))); }
  OpResult Put(std::string key, std::string value) {
    return Run(Op::Put(std::move(key), std::move(value)));
  }
  OpResult Delete(std::string key) { return Run(Op::Delete(std::move(key))); }

  OpResult Run(Op op, Timeout timeout = {});
  void RunAsync(Op op, std::function<void(OpResult)> done, Timeout timeout = {});

  // Gives one result for each operation, in order. A batch is not atomic. Its operations on one
  // key run in order, and if one is Unavailable or Unknown, those after it are not applied.
  std::vector<OpResult> RunBatch(std::vector<Op> ops, Timeout timeout = {});
  void RunBatchAsync(std::vector<Op> ops, std::function<void(std::vector<OpResult>)> done,
                     Timeout timeout = {});

  // One page of all keys, in the ring's order. Start with an empty cursor. A scan returns each key
  // that exists throughout exactly once, and is not a snapshot.
  absl::StatusOr<ScanPage> Scan(const std::string& cursor, uint32_t limit = 1000,
                                Timeout timeout = {});

 private:
  explicit Client(const ClientOptions& options);

  std::chrono::milliseconds timeout_;
  std::unique_ptr<Endpoints> endpoints_;
  std::unique_ptr<Engine> engine_;
};

}  // namespace chord
