#pragma once

#include <memory>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "chord/peer/peer.pb.h"
#include "node/server/host.h"
#include "node/server/sockets.h"

namespace chord {

// Carries packets between nodes: one long-lived TCP connection to each address that is sent to, and
// one from each node that sends. A link that fails loses what it held, and the node is told.
//
// The caller sends the greeting, and then each packet after its size, as 4 little-endian bytes. The
// other end sends nothing, unless it speaks another version, which it then names.
class PeerLinks {
 public:
  static constexpr std::string_view kGreeting = "ChordKV peer protocol 1\n";

  PeerLinks(Host& host, Sockets& sockets);
  ~PeerLinks();

  void Send(const std::string& address, const peer::Packet& packet);
  size_t Backlog(const std::string& address) const;
  void Accept(std::shared_ptr<Socket> socket);
  // Tells those who send that this node is gone.
  void CloseInbound();

 private:
  class Outbound;
  class Inbound;

  void Complain(const std::string& address, std::string_view greeting);

  Host& host_;
  Sockets& sockets_;
  absl::flat_hash_map<std::string, std::shared_ptr<Outbound>> outbound_;
  absl::flat_hash_map<Inbound*, std::unique_ptr<Inbound>> inbound_;
  Time next_complaint_;
};

}  // namespace chord
