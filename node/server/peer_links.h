#pragma once

#include <memory>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "chord/peer/peer.grpc.pb.h"
#include "node/server/host.h"

namespace chord {

// Carries packets between nodes: one long-lived stream to each address that is sent to, and one
// from each node that sends. A link that fails loses what it held, and the node is told.
class PeerLinks {
 public:
  PeerLinks(Host& host, peer::Peer::AsyncService& service);

  void Send(const std::string& address, peer::Packet packet);
  size_t Backlog(const std::string& address) const;

  // Ends all links in order, for the process to exit.
  void Close();

 private:
  class Outbound;
  class Inbound;

  Host& host_;
  peer::Peer::AsyncService& service_;
  // Links delete themselves, once gRPC is done with them.
  absl::flat_hash_map<std::string, Outbound*> outbound_;
  absl::flat_hash_set<Inbound*> inbound_;
};

}  // namespace chord
