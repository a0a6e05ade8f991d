#pragma once

#include <functional>

#include "absl/status/status.h"
#include "node/rpc/address.h"
#include "node/server/http/message.h"

using SSL_CTX = struct ssl_ctx_st;

namespace chord::http {

// Called on a thread of its own, so it may block.
using Handler = std::function<Response(const Request&)>;

// Serves HTTP/1.1 until the process ends, over TLS if `set_up_tls` is set.
//
// One thread waits on all connections, so a slow or idle one holds no thread, and past a limit the
// one that has been quiet longest is dropped. Only requests for the same path wait for each other.
absl::Status Listen(const Address& address, const std::function<void(SSL_CTX&)>& set_up_tls,
                    Handler handler);

}  // namespace chord::http
