#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "chord/peer/peer.pb.h"
#include "node/security/reloaded.h"
#include "node/server/complaints.h"
#include "node/server/host.h"
#include "node/server/sockets.h"

namespace chord {

// Carries packets between nodes: one long-lived TCP connection to each address that is sent to, and
// one from each node that sends. A link that fails loses what it held, and the node is told.
//
// The caller sends the greeting, and then each packet after its size, as 4 little-endian bytes. The
// other end sends nothing, unless it speaks another version, which it then names.
//
// With TLS, the caller first sends one byte in the clear, which tells it from a gRPC client. Each
// end must then show a node's certificate, and the one that was dialled, one for that host.
class PeerLinks {
 public:
  static constexpr std::string_view kGreeting = "ChordKV peer protocol 1\n";
  static constexpr std::string_view kTlsPrefix = "\xC7";

  // `tls` is null for none.
  PeerLinks(Host& host, Sockets& sockets, const TlsDir* tls);
  ~PeerLinks();

  void Send(const std::string& address, const peer::Packet& packet);
  size_t Backlog(const std::string& address) const;
  void Accept(std::shared_ptr<Socket> socket);
  // Tells those who send that this node is gone.
  void CloseInbound();

 private:
  class Outbound;
  class Inbound;

  Host& host_;
  Sockets& sockets_;
  const TlsDir* const tls_;
  absl::flat_hash_map<std::string, std::shared_ptr<Outbound>> outbound_;
  absl::flat_hash_map<Inbound*, std::unique_ptr<Inbound>> inbound_;
  Complaints outbound_complaints_{host_.loop.clock(), "can't link to the node at"};
  Complaints inbound_complaints_{host_.loop.clock(), "refusing the link from"};
};

}  // namespace chord
