#include "tools/chaos/socket_owner.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>

#include <filesystem>

#include "absl/cleanup/cleanup.h"
#include "fmt/core.h"

namespace chord::chaos {
namespace {

// 0 if there is no such socket. /proc/net/tcp would tell too, but each read of it walks the
// kernel's whole table, which holds up every link of the proxy.
uint32_t InodeOf(const asio::ip::tcp::endpoint& local, const asio::ip::tcp::endpoint& remote) {
  const struct {
    nlmsghdr header;
    inet_diag_req_v2 body;
  } request{{.nlmsg_len = sizeof(request),
             .nlmsg_type = SOCK_DIAG_BY_FAMILY,
             .nlmsg_flags = NLM_F_REQUEST},
            {.sdiag_family = AF_INET,
             .sdiag_protocol = IPPROTO_TCP,
             .id = {.idiag_sport = htons(local.port()),
                    .idiag_dport = htons(remote.port()),
                    .idiag_src = {htonl(local.address().to_v4().to_uint())},
                    .idiag_dst = {htonl(remote.address().to_v4().to_uint())},
                    .idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}}};
  struct {
    nlmsghdr header;
    inet_diag_msg body;
  } reply{};
  const int kernel = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
  if (kernel < 0) return 0;
  const absl::Cleanup closer = [kernel] { close(kernel); };
  const bool answered =
      send(kernel, &request, sizeof(request), 0) > 0 && recv(kernel, &reply, sizeof(reply), 0) > 0;
  return answered && reply.header.nlmsg_type == SOCK_DIAG_BY_FAMILY ? reply.body.idiag_inode : 0;
}

}  // namespace

std::optional<size_t> FindSocketOwner(const std::vector<pid_t>& processes,
                                      const asio::ip::tcp::endpoint& local,
                                      const asio::ip::tcp::endpoint& remote) {
  namespace fs = std::filesystem;
  const uint32_t inode = InodeOf(local, remote);
  const std::string name = fmt::format("socket:[{}]", inode);
  for (size_t i = 0; i < processes.size() && inode != 0; ++i) {
    std::error_code error;  // The process may exit at any moment.
    for (fs::directory_iterator file(fmt::format("/proc/{}/fd", processes[i]), error), end;
         file != end; file.increment(error)) {
      if (fs::read_symlink(file->path(), error) == name) return i;
    }
  }
  return std::nullopt;
}

}  // namespace chord::chaos
