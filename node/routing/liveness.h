#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/btree_set.h"
#include "absl/functional/function_ref.h"
#include "node/ring/basics.h"
#include "node/routing/options.h"

namespace chord {

// Where peers are, and whether they answer. A peer is up once it has answered a ping, which proves
// both directions. It is pinged when something waits for it, not on a schedule of its own.
class Liveness {
 public:
  using PingSerial = uint64_t;
  struct Ping {
    NodeId to;
    PingSerial serial;
  };

  Liveness(const RoutingOptions& options, const Clock& clock)
      : options_(options), clock_(clock), last_tick_(clock.now) {}

  Health HealthOf(NodeId node) const;
  bool IsDead(NodeId node) const;
  std::optional<Duration> DownFor(NodeId node) const;
  // Empty if unknown.
  const std::string& AddressOf(NodeId node) const;

  // Something waits for this peer: ping it, unless it has just answered.
  void Expect(NodeId node);
  // Pings it now. HasAnswered tells when it has answered this ping or a later one.
  PingSerial Probe(NodeId node);
  bool HasAnswered(NodeId node, PingSerial serial) const;

  // Hearsay, which never overrides what the peer itself has shown.
  void SuggestAddress(NodeId node, const std::string& address, bool replace);
  void SuggestDown(NodeId node, Duration down_for);

  void OnHeard(NodeId node, const std::string& address);
  void OnPong(NodeId node, PingSerial serial);
  void MarkDown(NodeId node);
  void OnLinkBroken(const std::string& address);

  // Down peers that are `wanted` are probed for ever, less and less often.
  void Tick(absl::FunctionRef<bool(NodeId)> wanted);
  // Forgets peers that aren't `wanted` and haven't been in touch lately.
  void Prune(absl::FunctionRef<bool(NodeId)> wanted);

  std::vector<Ping> TakePings() { return std::exchange(pings_, {}); }
  // The peers that came up, went down or died since the last call.
  std::vector<NodeId> TakeChanges() { return std::exchange(changes_, {}); }

 private:
  struct Probing {
    PingSerial first_serial = 0;
    Time started;
  };
  struct Contact {
    std::string address;
    Health health = Health::kUnknown;
    bool dead = false;
    Time down_since;
    Time heard_at;
    Time pinged_at;
    PingSerial answered = 0;
    std::optional<Probing> probing;
  };

  const Contact& Get(NodeId node) const;
  PingSerial SendPing(NodeId node, Contact& contact);
  void TickProbe(NodeId node, Contact& contact);
  void TickDown(NodeId node, Contact& contact, bool wanted);

  const RoutingOptions& options_;
  const Clock& clock_;
  Time last_tick_;
  absl::btree_map<NodeId, Contact> contacts_;
  absl::btree_set<NodeId> watched_;  // Being probed, or down.
  PingSerial last_serial_ = 0;
  std::vector<Ping> pings_;
  std::vector<NodeId> changes_;
};

}  // namespace chord
