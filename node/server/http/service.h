#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

#include "absl/status/status.h"

using SSL_CTX = struct ssl_ctx_st;

namespace chord {
class Endpoints;
struct Host;
}  // namespace chord

namespace chord::http {

struct Options {
  std::string listen;  // HOST:PORT.
  std::filesystem::path data_dir;
  // If set, the port speaks HTTPS. It is called once, before Serve returns.
  std::function<void(SSL_CTX&)> set_up_tls;
  // If set, all but /healthz and /readyz need the password. It is called on many threads at once.
  std::function<bool(std::string_view)> accepts_password;
};

// Serves the dashboard, /metrics, /healthz and /readyz (docs/monitoring.md) until the process ends,
// and `host` and `nodes` must last as long. `nodes` calls the ring's nodes.
absl::Status Serve(Options options, Host& host, Endpoints& nodes);

}  // namespace chord::http
