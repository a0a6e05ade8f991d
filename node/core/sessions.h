#pragma once

#include <string>

#include "absl/container/btree_map.h"
#include "absl/container/btree_set.h"
#include "node/core/environment.h"
#include "node/core/identity.h"
#include "node/core/removals.h"
#include "node/routing/liveness.h"

namespace chord {

// Turns packets between addresses into ordered messages between runs of nodes of one ring.
//
// A packet names both runs and carries a serial number, so none is applied after a later one, even
// across restarts. A peer's new run is accepted only once its old one is gone, and once it has
// vouched that it holds all that this node had seen of it.
class Sessions {
 public:
  enum class Verdict {
    kIgnore,
    kRoutingOnly,  // The sender doesn't know of this run yet.
    kDeliver,
  };

  Sessions(Surroundings& surroundings, Identity& identity, Liveness& liveness, Removals& removals);

  // Until this is called, packets say that the run is tentative, and none is delivered.
  void GoLive() { live_ = true; }
  void SetProgress(Lsn progress) { progress_ = std::max(progress_, progress); }

  // May halt the node, if the packet shows that it must not run.
  Verdict Admit(const peer::Packet& packet);

  void Send(NodeId to, peer::Packet packet);
  void SendTo(const std::string& address, NodeId to, peer::Packet packet);
  void SayHello(const std::string& address);

  bool Knows(NodeId node) const { return sessions_.contains(node); }
  // Stores how far the peers have got, if that has changed.
  void Save(absl::FunctionRef<bool(NodeId)> worth_keeping);

 private:
  struct Session {
    peer::Run run;
    uint64_t last_serial = 0;
    peer::Run vouched;
    // Another run of the peer has turned up elsewhere, and the one that we know is being asked.
    uint64_t challenger_nonce = 0;
    Liveness::PingSerial challenge = 0;
  };

  bool IsForThisNode(const peer::Packet& packet);
  void OnRejection(const peer::Packet& packet);
  void WarnOfOtherRing(const std::string& address);
  // Returns whether the sender's run is now the one that this node follows.
  bool AcceptRun(Session& session, const peer::Packet& packet);
  void Greet(const peer::Packet& packet);

  Surroundings& surroundings_;
  Identity& identity_;
  Liveness& liveness_;
  Removals& removals_;
  bool live_ = false;
  Lsn progress_ = 0;
  uint64_t last_serial_ = 0;
  absl::btree_map<NodeId, Session> sessions_;
  bool unsaved_ = false;
  absl::btree_set<std::string> warned_;
};

// The answer to a packet that must not be delivered. The caller adds its own header.
peer::Packet RejectionOf(const peer::Packet& packet, peer::Rejection::Cause cause);

absl::Status OutdatedDirectoryError();

}  // namespace chord
