#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace chord {

// HOST:PORT, with an IPv6 host in brackets.
struct Address {
  std::string host;
  uint16_t port = 0;

  static absl::StatusOr<Address> Parse(std::string_view text);
  std::string ToString() const;

  // Whether it is the numeric address that stands for every interface.
  bool IsWildcard() const;
  // Whether the host resolves to loopback addresses only.
  absl::StatusOr<bool> IsLoopback() const;
  // Says why nothing could listen there, such as another process doing so.
  absl::Status CheckFree() const;
};

}  // namespace chord
