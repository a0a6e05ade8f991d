#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "grpcpp/client_context.h"
#include "node/rpc/dialer.h"

namespace chord {

absl::Status CheckAddresses(const std::vector<std::string>& addresses);

// Keeps a caller's "for ever" from overflowing a deadline.
inline Duration Bounded(std::chrono::milliseconds timeout) {
  return std::min<std::chrono::milliseconds>(timeout, std::chrono::hours(24 * 30));
}

// Makes blocking calls to whichever of some nodes answers. Thread-safe.
class Endpoints {
 public:
  using Rpc =
      absl::FunctionRef<grpc::Status(const std::shared_ptr<grpc::Channel>&, grpc::ClientContext&)>;

  // `tls` is null for none. If it is an error, every call fails with that.
  explicit Endpoints(std::vector<std::string> addresses,
                     const absl::StatusOr<std::shared_ptr<TlsDir>>& tls = std::shared_ptr<TlsDir>())
      : tls_status_(tls.status()),
        dialer_(tls.value_or(nullptr)),
        addresses_(std::move(addresses)) {}

  // Another node to fall back on.
  void AddSpare(const std::string& address);
  // Has CallAny start with the next node, if this one is still the first.
  void Avoid(const std::string& address);

  // For a call that may be repeated. Tries each node in turn, again and again, until one gives an
  // answer other than "not now". Unavailable, with the last cause, when the time is up, or as
  // soon as TLS fails with every node.
  absl::Status CallAny(Duration timeout, Rpc rpc);

  absl::Status Call(const std::string& address, Duration timeout, Rpc rpc);

  // The node that CallAny tries first, which is the last that answered it.
  std::string preferred();
  std::shared_ptr<grpc::Channel> ChannelTo(const std::string& address);
  Dialer& dialer() { return dialer_; }
  // Whether TLS has just failed with every node.
  bool AllMismatched();

 private:
  Dialer::Failure Try(const std::string& address, Duration timeout, Rpc rpc);

  const absl::Status tls_status_;
  Dialer dialer_;
  std::mutex mutex_;
  std::vector<std::string> addresses_;
  size_t preferred_ = 0;
  absl::flat_hash_map<std::string, std::shared_ptr<grpc::Channel>> channels_;
};

}  // namespace chord
