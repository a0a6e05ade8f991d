#pragma once

#include <sys/types.h>

#include <asio/ip/tcp.hpp>
#include <optional>
#include <vector>

namespace chord::chaos {

// Which of these processes, all our own, has the TCP socket with these IPv4 ends. A listening
// socket's `remote` is all zeros.
std::optional<size_t> FindSocketOwner(const std::vector<pid_t>& processes,
                                      const asio::ip::tcp::endpoint& local,
                                      const asio::ip::tcp::endpoint& remote);

}  // namespace chord::chaos
