#pragma once

#include <future>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "node/rpc/channel.h"
#include "node/security/reloaded.h"

namespace chord {

// Opens channels to nodes, with mutual TLS unless `tls` is null, and finds out whether TLS is why
// one can't connect, which gRPC doesn't tell. Thread-safe.
class Dialer {
 public:
  struct Failure {
    absl::Status status;
    // The node is up, but the two ends disagree about TLS, so waiting is unlikely to help.
    bool mismatch = false;
  };

  explicit Dialer(std::shared_ptr<TlsDir> tls) : tls_(std::move(tls)) {}

  bool uses_tls() const { return tls_ != nullptr; }
  // With the certificates as they are on disk now, or else as they last were whole.
  std::shared_ptr<grpc::Channel> Open(const std::string& address);
  // Doesn't block. It looks into a failure in the background, so only a later one shows a mismatch.
  Failure Explain(const std::string& address, const grpc::Status& status);
  // Whether Explain has found a mismatch there within the last second.
  bool Mismatched(const std::string& address);

 private:
  struct Probe {
    Time started;
    std::shared_future<std::string> mismatch;

    bool running() const;
    // Empty unless it has found a mismatch, and lately.
    std::string Finding() const;
  };

  std::string MismatchAt(const std::string& address);

  const std::shared_ptr<TlsDir> tls_;
  std::mutex mutex_;
  std::map<std::string, Probe> probes_;
};

}  // namespace chord
