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
#include "client/watcher.h"

namespace chord {

// One operation on one key. Keys (up to 64 KiB) and values (up to 16 MiB) are any bytes.
//
//   Op::Put("lock", "me").IfAbsent().ExpiringIn(std::chrono::seconds(10))
struct Op {
  enum class Kind : uint8_t { kGet, kPut, kDelete, kIncrement, kExpire };
  enum class Condition : uint8_t { kNone, kAbsent, kRevision, kValue };
  enum class Expiry : uint8_t { kNever, kKeep, kAfter, kAt };

  static Op Get(std::string key) { return {.kind = Kind::kGet, .key = std::move(key)}; }
  // Any replica may answer, even without a majority. The value may be old, or one whose write was
  // never acknowledged. NotFound is never stale.
  static Op GetStale(std::string key) { return {.stale = true, .key = std::move(key)}; }
  static Op Put(std::string key, std::string value) {
    return {.kind = Kind::kPut, .key = std::move(key), .value = std::move(value)};
  }
  static Op Delete(std::string key) { return {.kind = Kind::kDelete, .key = std::move(key)}; }
  // Of a signed 64-bit decimal integer. A missing key counts as 0, and takes this operation's
  // deadline; one that exists keeps its own.
  static Op Increment(std::string key, int64_t by = 1) {
    return {.kind = Kind::kIncrement, .key = std::move(key), .by = by};
  }
  // Gives a key that exists this operation's deadline, or none, and a new revision.
  static Op Expire(std::string key) { return {.kind = Kind::kExpire, .key = std::move(key)}; }

  // Conditions, for any write.
  Op IfAbsent() && { return With(Condition::kAbsent); }
  Op IfRevision(uint64_t wanted) && {
    revision = wanted;
    return With(Condition::kRevision);
  }
  Op IfValue(std::string wanted) && {
    expected = std::move(wanted);
    return With(Condition::kValue);
  }

  // Deadlines. A put without one makes the key permanent.
  Op ExpiringIn(std::chrono::milliseconds ttl) && { return With(Expiry::kAfter, ttl.count()); }
  Op ExpiringAt(int64_t unix_ms) && { return With(Expiry::kAt, unix_ms); }
  Op KeepingDeadline() && { return With(Expiry::kKeep, 0); }

  Kind kind = Kind::kGet;
  Condition condition = Condition::kNone;
  Expiry expiry = Expiry::kNever;
  bool stale = false;
  std::string key;
  std::string value = {};
  std::string expected = {};
  uint64_t revision = 0;
  int64_t expiry_ms = 0;
  int64_t by = 0;

 private:
  Op With(Condition wanted) {
    condition = wanted;
    return std::move(*this);
  }
  Op With(Expiry wanted, int64_t ms) {
    expiry = wanted;
    expiry_ms = ms;
    return std::move(*this);
  }
};

struct OpResult {
  //   OK                  done; a write is on the disks of a majority of the key's replicas.
  //   NotFound            a get, delete or expire of a missing key.
  //   FailedPrecondition  the condition was not met.
  //   InvalidArgument     a limit was passed, or an increment can't be done; nothing was applied.
  //   Unavailable         no leader answered in time; nothing was applied, so you may try again.
  //   Unknown             the write may have been applied, or may yet be. It is never retried.
  absl::Status status;
  // For a get.
  std::string value;
  // The key's revision after the operation, also when a condition failed; 0 if it doesn't exist.
  uint64_t revision = 0;
  // Its deadline, in milliseconds since 1970; 0 if it has none.
  int64_t expires_at_ms = 0;
  // For an increment.
  int64_t sum = 0;
  // How many other nodes the contacted one had to ask; 0 when it led the key.
  uint32_t hops = 0;
};

struct ScanOptions {
  // Only keys with this prefix, from `from` on, and below `to` unless that is empty.
  std::string prefix = {};
  std::string from = {};
  std::string to = {};
  bool keys_only = false;
  // The most keys that a page looks at, up to 10,000.
  uint32_t limit = 1000;
};

struct ScanPage {
  struct Entry {
    std::string key;
    std::string value;
    uint64_t revision = 0;
    int64_t expires_at_ms = 0;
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
  // For mutual TLS, a folder with ca.crt, tls.crt and tls.key. Each new connection reads them
  // again.
  std::string tls_dir = {};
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

  // Fails only on a malformed address or an unusable `tls_dir`. Connections are made in the
  // background.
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
  // key run in order, and if one is Unavailable or Unknown, each after it is one or the other too.
  std::vector<OpResult> RunBatch(std::vector<Op> ops, Timeout timeout = {});
  void RunBatchAsync(std::vector<Op> ops, std::function<void(std::vector<OpResult>)> done,
                     Timeout timeout = {});

  // One page of all keys, in the ring's order. Start with an empty cursor. A scan returns each key
  // that exists throughout exactly once, and is not a snapshot.
  absl::StatusOr<ScanPage> Scan(const std::string& cursor, const ScanOptions& options = {},
                                Timeout timeout = {});

  // Follows a key through failovers and moves. It must not outlive the client.
  std::unique_ptr<Watcher> Watch(std::string key);

 private:
  Client(const ClientOptions& options, std::unique_ptr<Endpoints> endpoints);

  std::chrono::milliseconds timeout_;
  bool cache_ring_;
  std::unique_ptr<Endpoints> endpoints_;
  std::unique_ptr<Engine> engine_;
};

}  // namespace chord
