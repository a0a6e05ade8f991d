#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <mutex>

#include "absl/status/statusor.h"
#include "node/rpc/channel.h"
#include "node/server/http/message.h"

namespace chord {
class Endpoints;
struct Host;
}  // namespace chord

namespace chord::http {

// A result that all callers share while it is fresh. Nothing is done while nobody asks.
template <typename T>
class Shared {
 public:
  using Value = absl::StatusOr<std::shared_ptr<const T>>;

  // Between these limits, a result lasts long enough that making it takes a quarter of the time.
  Shared(Duration least, Duration most, std::function<Value()> make)
      : least_(least), most_(most), make_(std::move(make)) {}

  Value Get() {
    const std::lock_guard lock(mutex_);
    if (const Time began = MonotonicNow(); began >= fresh_until_) {
      value_ = make_();
      const Time now = MonotonicNow();
      fresh_until_ = now + std::clamp(3 * (now - began), least_, most_);
    }
    return value_;
  }

 private:
  const Duration least_;
  const Duration most_;
  const std::function<Value()> make_;
  std::mutex mutex_;
  Value value_;
  Time fresh_until_;
};

// Answers the page's questions, in the forms that page/api.js lists. It calls only nodes that a
// survey has found in the ring. Thread-safe; the calls block.
class Dashboard {
 public:
  Dashboard(Host& host, Endpoints& nodes);

  Response Ring(const Request& request);
  Response Keys();
  Response Fingers(const Request& request);
  Response Lookup(const Request& request);

 private:
  struct Snapshot;

  Shared<Snapshot>::Value TakeSnapshot();
  Shared<std::string>::Value CountKeys();
  // The request's token, and the address of its node.
  absl::StatusOr<std::pair<uint64_t, std::string>> FindToken(const Request& request);

  Host& host_;
  Endpoints& nodes_;
  Shared<Snapshot> snapshot_;
  Shared<std::string> key_counts_;
};

}  // namespace chord::http
