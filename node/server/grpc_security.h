#pragma once

#include <memory>

#include "absl/status/status.h"
#include "node/security/reloaded.h"

namespace grpc {
class ServerCredentials;
}

namespace chord {

// Mutual TLS for gRPC clients, and the check of each call against its caller's role. Applications
// may make only the calls that grpc_security.cc lists, so a new call is closed to them.
class GrpcSecurity {
 public:
  // New connections get these within a second.
  absl::Status Update(const Credentials& credentials);
  // After the first Update.
  std::shared_ptr<grpc::ServerCredentials> NewServerCredentials() const;

 private:
  // gRPC reloads only from paths, and takes whatever it finds there, even a key that doesn't match.
  // So it is pointed at files in memory, which are only ever replaced whole, by what was checked.
  int trust_fd_ = -1;
  int identity_fd_ = -1;
};

}  // namespace chord
