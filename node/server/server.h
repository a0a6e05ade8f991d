#pragma once

#include <filesystem>
#include <string>

#include "absl/status/status.h"
#include "node/core/environment.h"
#include "node/security/reloaded.h"

namespace chord {

struct RedisOptions {
  std::string listen;  // Empty for none.
  std::string advertise;
  std::optional<uint16_t> cluster_port;
  bool redirect = false;
};

struct ServerOptions {
  std::filesystem::path data_dir;
  std::string listen;
  size_t cache_bytes = 0;
  bool busy_poll = true;
  NodeOptions node;
  RedisOptions redis;
  std::string http_listen;  // Empty for none.
  // Null for none. The server keeps both up to date.
  std::shared_ptr<TlsDir> tls;
  std::shared_ptr<PasswordFile> password;
};

// Runs a node on real sockets and a real disk until it stops, leaves, or must not go on. SIGTERM
// and SIGINT stop it. Everything is durable on return, but threads remain, so the caller should
// end the process without running static destructors. Aborted means that it should start over.
absl::Status RunServer(const ServerOptions& options);

}  // namespace chord
