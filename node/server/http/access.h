#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "node/server/http/message.h"

namespace chord::http {

// Who may see more than whether the node is alive and ready.
struct Access {
  // The response to a request that may not go on.
  std::optional<Response> Refusal(const Request& request) const;

  // If set, the password must come by Basic authentication, with any name, or as a Bearer token.
  std::function<bool(std::string_view)> accepts_password;
  // Set if the port is on loopback, to the host that it listens on.
  std::optional<std::string> loopback_host;
};

}  // namespace chord::http
