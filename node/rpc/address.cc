#include "node/rpc/address.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cstring>
#include <system_error>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "fmt/core.h"

namespace chord {
namespace {

struct Endpoint {
  sockaddr_storage storage{};
  socklen_t size = 0;

  bool is_v4() const { return storage.ss_family == AF_INET; }
  uint32_t v4() const {
    return ntohl(reinterpret_cast<const sockaddr_in&>(storage).sin_addr.s_addr);
  }
  const in6_addr* v6() const { return &reinterpret_cast<const sockaddr_in6&>(storage).sin6_addr; }
};

absl::StatusOr<std::vector<Endpoint>> Resolve(const Address& address, int flags) {
  const addrinfo hints{.ai_flags = flags, .ai_socktype = SOCK_STREAM};
  addrinfo* list = nullptr;
  const int error =
      getaddrinfo(address.host.c_str(), std::to_string(address.port).c_str(), &hints, &list);
  if (error != 0) {
    return absl::InvalidArgumentError(
        fmt::format("can't resolve {}: {}", address.host, gai_strerror(error)));
  }
  std::vector<Endpoint> endpoints;
  for (const addrinfo* entry = list; entry != nullptr; entry = entry->ai_next) {
    endpoints.push_back({.size = entry->ai_addrlen});
    std::memcpy(&endpoints.back().storage, entry->ai_addr, entry->ai_addrlen);
  }
  freeaddrinfo(list);
  return endpoints;
}

// Returns errno, or 0.
int TryToBind(const Endpoint& endpoint) {
  const int fd = socket(endpoint.storage.ss_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (fd < 0) return errno;
  const int on = 1;
  setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
  const auto* address = reinterpret_cast<const sockaddr*>(&endpoint.storage);
  const int error = bind(fd, address, endpoint.size) == 0 ? 0 : errno;
  close(fd);
  return error;
}

}  // namespace

absl::StatusOr<Address> Address::Parse(std::string_view text) {
  const size_t colon = text.rfind(':');
  std::string_view host = text.substr(0, colon);
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (bracketed) host = host.substr(1, host.size() - 2);
  const bool plain = absl::c_all_of(host, [bracketed](char c) {
    return absl::ascii_isalnum(c) || c == '.' || c == '-' || c == '_' || (bracketed && c == ':');
  });
  uint32_t port = 0;
  if (colon == std::string_view::npos || host.empty() || !plain ||
      !absl::SimpleAtoi(std::string(text.substr(colon + 1)), &port) || port == 0 ||
      port > UINT16_MAX) {
    return absl::InvalidArgumentError(fmt::format("'{}' is not HOST:PORT, such as 127.0.0.1:7400",
                                                  absl::CHexEscape(std::string(text))));
  }
  return Address{std::string(host), static_cast<uint16_t>(port)};
}

std::string Address::ToString() const {
  return !host.contains(':') ? fmt::format("{}:{}", host, port)
                             : fmt::format("[{}]:{}", host, port);
}

bool Address::IsWildcard() const {
  const absl::StatusOr<std::vector<Endpoint>> endpoints = Resolve(*this, AI_NUMERICHOST);
  return endpoints.ok() && absl::c_any_of(*endpoints, [](const Endpoint& endpoint) {
           return endpoint.is_v4() ? endpoint.v4() == INADDR_ANY
                                   : IN6_IS_ADDR_UNSPECIFIED(endpoint.v6());
         });
}

absl::StatusOr<bool> Address::IsLoopback() const {
  const absl::StatusOr<std::vector<Endpoint>> endpoints = Resolve(*this, 0);
  if (!endpoints.ok()) return endpoints.status();
  return absl::c_all_of(*endpoints, [](const Endpoint& endpoint) {
    return endpoint.is_v4() ? endpoint.v4() >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET
                            : IN6_IS_ADDR_LOOPBACK(endpoint.v6());
  });
}

absl::Status Address::CheckFree() const {
  const absl::StatusOr<std::vector<Endpoint>> endpoints = Resolve(*this, 0);
  if (!endpoints.ok()) return endpoints.status();
  // A name may resolve to a family that this machine lacks, so one usable address is enough.
  std::vector<int> errors;
  for (const Endpoint& endpoint : *endpoints) errors.push_back(TryToBind(endpoint));
  const bool in_use = absl::c_linear_search(errors, EADDRINUSE);
  if (!in_use && absl::c_linear_search(errors, 0)) return absl::OkStatus();
  return absl::FailedPreconditionError(
      fmt::format("can't listen on port {} of {}: {}", port, host,
                  std::generic_category().message(in_use ? EADDRINUSE : errors.front())));
}

}  // namespace chord
