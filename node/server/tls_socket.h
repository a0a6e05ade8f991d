#pragma once

#include <functional>
#include <memory>
#include <string>

#include "node/security/tls_session.h"
#include "node/server/sockets.h"

namespace chord {

struct TlsSocketOptions {
  TlsSession::Expect expect = TlsSession::Expect::kNothing;
  std::string dialled_host;  // Empty for a connection that was accepted.
  // What the end that dials sends before TLS begins, and the other skips.
  std::string_view prefix;
  // Sent in the clear to a caller that doesn't begin with TLS.
  std::string_view plain_refusal;
  // Hears why TLS failed, just before on_broken.
  std::function<void(std::string_view why)> on_refused = [](std::string_view) {};
};

// A socket that speaks TLS over `inner`. What is sent waits until the other end has passed the
// handshake, for which it has 10 seconds and 64 KiB.
std::shared_ptr<Socket> WithTls(EventLoop& loop, std::shared_ptr<Socket> inner,
                                const Credentials& credentials, TlsSocketOptions options);

inline constexpr std::chrono::seconds kHandshakeTimeout{10};

}  // namespace chord
