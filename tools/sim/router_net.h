#pragma once

#include <map>
#include <memory>
#include <set>
#include <vector>

#include "node/routing/router.h"
#include "tools/sim/scheduler.h"

namespace chord::sim {

// Nodes that are only the production Router, on the network of the Chord paper: delays are
// exponential with a mean of 50 ms, and a dead node is silent. Nodes are numbered from 0.
class RouterNet {
 public:
  RouterNet(const RoutingOptions& options, uint32_t vnodes, uint64_t seed);

  // Nodes that start with an ideal routing state. A router is made when it is first needed, and one
  // that only answers others may be dropped again, so rings can be larger than memory would allow.
  void Prebuild(size_t nodes);
  // Has a node run its own stabilization, at this period.
  void Stabilize(size_t node, Duration every);
  void StopStabilizing();

  // A new node, which knows what the seed knows; or the first, without a seed.
  size_t Join(std::optional<size_t> seed, Duration stabilize_every);
  void Leave(size_t node);
  void Kill(size_t node);

  void Lookup(size_t origin, Id id, v1::Route route, Lookups::Callback done);

  size_t RandomMember();
  size_t members() const { return members_.size(); }
  // Whether the token is that of the id's owner. A joiner counts as a member once it has found its
  // successor, as after the paper's join(); until then, either answer is right.
  bool IsOwner(Id id, Id token) const;
  // Whether every member knows all the nodes that its routing should have.
  bool IsIdeal();
  Router& RouterOf(size_t node);

  Random random;
  Scheduler scheduler;
  uint64_t messages = 0;
  uint64_t message_bytes = 0;
  std::set<size_t> dead_nodes_asked;  // For a step of a lookup.

 private:
  struct Peer {
    DescriptorPtr descriptor;
    std::unique_ptr<Router> router;
    std::optional<Duration> stabilize_every;
    bool alive = true;
    bool joining = false;
    Time busy_until;
    Time next_tick = Time::max();
    size_t member_index = 0;
  };

  static NodeId IdOfPeer(size_t node) { return NodeId{node + 1}; }
  static size_t PeerOf(NodeId id) { return Raw(id) - 1; }

  size_t AddPeer();
  void Admit(size_t node);
  void MakeRouter(Peer& peer);
  void LearnIdeal(Peer& peer);
  void DropIdleRouters();
  void Flush(size_t node);
  void Send(size_t from, size_t to, peer::Routing message);
  void ScheduleTick(size_t node);

  v1::RingSettings ring_;
  RoutingOptions options_;
  uint32_t vnodes_;
  std::vector<Peer> peers_;
  std::vector<size_t> members_;
  size_t prebuilt_ = 0;
  TokenTable prebuilt_table_;
  std::map<Id, size_t> live_tokens_;
  size_t table_entries_ = 0;
  bool stopped_ = false;
};

}  // namespace chord::sim
