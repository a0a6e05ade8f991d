#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <vector>

namespace chord::chaos {

// Which of these processes, all our own, has the TCP connection from one local port to another.
std::optional<size_t> FindSocketOwner(const std::vector<pid_t>& processes, uint16_t from_port,
                                      uint16_t to_port);

}  // namespace chord::chaos
