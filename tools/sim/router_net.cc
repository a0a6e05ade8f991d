#include "tools/sim/router_net.h"

#include <cmath>

#include "node/ring/tokens.h"

namespace chord::sim {
namespace {

using std::chrono::milliseconds;

constexpr double kMeanDelayUs = 50'000;
constexpr milliseconds kBusyTick{50};
constexpr milliseconds kBusyFor{700};
constexpr size_t kMostTableEntries = 60'000'000;
constexpr size_t kEntriesPerPeer = 12;  // What a known node costs besides its tokens.

bool Everyone(NodeId) { return true; }

}  // namespace

RouterNet::RouterNet(const RoutingOptions& options, uint32_t vnodes, uint64_t seed)
    : random(seed),
      options_(options),
      vnodes_(vnodes),
      prebuilt_table_(IdSpace(IdSpace::kMaxBits)) {
  ring_.set_bits(IdSpace::kMaxBits);
  ring_.set_replicas(1);
}

size_t RouterNet::AddPeer() {
  const size_t node = peers_.size();
  Descriptor descriptor;
  descriptor.set_id(Raw(IdOfPeer(node)));
  descriptor.set_version(1);
  descriptor.set_address(std::to_string(node));
  const std::vector<Id> tokens = HashedTokens(SpaceOf(ring_), NodeId{random.Next()}, vnodes_);
  descriptor.mutable_tokens()->Add(tokens.begin(), tokens.end());
  for (const Id token : tokens) live_tokens_[token] = node;
  peers_.push_back({.descriptor = std::make_shared<const Descriptor>(std::move(descriptor))});
  return node;
}

void RouterNet::Admit(size_t node) {
  peers_[node].joining = false;
  peers_[node].member_index = members_.size();
  members_.push_back(node);
}

void RouterNet::Prebuild(size_t nodes) {
  for (prebuilt_ = 0; prebuilt_ < nodes; ++prebuilt_) {
    Admit(AddPeer());
    prebuilt_table_.Add(*peers_.back().descriptor);
  }
}

void RouterNet::MakeRouter(Peer& peer) {
  RoutingOptions options = options_;
  options.stabilize_every = peer.stabilize_every.value_or(options.stabilize_every);
  peer.router = std::make_unique<Router>(ring_, peer.descriptor, options, scheduler.clock(),
                                         [](absl::btree_set<NodeId>&) {});
}

void RouterNet::LearnIdeal(Peer& peer) {
  absl::btree_set<NodeId> known =
      prebuilt_table_.RoutingPeers(*peer.descriptor, options_.successors, Everyone);
  for (size_t i = 1; i < std::min(prebuilt_, options_.route_cache + 1); ++i) {
    known.insert(IdOfPeer((PeerOf(IdOf(*peer.descriptor)) + i) % prebuilt_));
  }
  Liveness& liveness = peer.router->liveness();
  for (const NodeId id : known) {
    peer.router->Learn(peers_[PeerOf(id)].descriptor);
    liveness.OnPong(id, liveness.Probe(id));
  }
  peer.router->TakeChanges();
  peer.router->TakeMessages();
  table_entries_ += known.size() * (vnodes_ + kEntriesPerPeer);
}

Router& RouterNet::RouterOf(size_t node) {
  Peer& peer = peers_[node];
  if (peer.router) return *peer.router;
  if (table_entries_ > kMostTableEntries) DropIdleRouters();
  MakeRouter(peer);
  if (stopped_) peer.router->StopStabilizing();
  LearnIdeal(peer);
  return *peer.router;
}

void RouterNet::DropIdleRouters() {
  table_entries_ = 0;
  for (size_t node = 0; node < prebuilt_; ++node) {
    Peer& peer = peers_[node];
    if (peer.router && !peer.stabilize_every && peer.router->idle()) peer.router.reset();
  }
}

void RouterNet::Stabilize(size_t node, Duration every) {
  peers_[node].stabilize_every = every;
  RouterOf(node);
  scheduler.After(random.Between({}, every), [this, node] { ScheduleTick(node); });
}

void RouterNet::StopStabilizing() {
  stopped_ = true;
  for (Peer& peer : peers_) {
    peer.stabilize_every.reset();
    if (peer.router) peer.router->StopStabilizing();
  }
}

size_t RouterNet::Join(std::optional<size_t> seed, Duration stabilize_every) {
  std::vector<peer::Introduction> known;
  if (seed) {
    const Router& router = RouterOf(*seed);
    for (const auto& [id, node] : router.directory().nodes())
      router.Introduce(id, known.emplace_back());
  }
  const size_t node = AddPeer();
  peers_[node].stabilize_every = stabilize_every;
  peers_[node].joining = true;
  MakeRouter(peers_[node]);
  peers_[node].router->Join(known);
  if (!seed) Admit(node);
  ScheduleTick(node);
  Flush(node);
  return node;
}

void RouterNet::Leave(size_t node) {
  Descriptor left = *peers_[node].descriptor;
  left.set_version(left.version() + 1);
  left.set_phase(Descriptor::LEFT);
  left.clear_tokens();
  RouterOf(node).Publish(std::make_shared<const Descriptor>(std::move(left)));
  Flush(node);
  Kill(node);
}

void RouterNet::Kill(size_t node) {
  Peer& peer = peers_[node];
  peer.alive = false;
  peer.router.reset();
  for (const Id token : peer.descriptor->tokens()) live_tokens_.erase(token);
  peers_[members_.back()].member_index = peer.member_index;
  members_[peer.member_index] = members_.back();
  members_.pop_back();
}

void RouterNet::Lookup(size_t origin, Id id, v1::Route route, Lookups::Callback done) {
  RouterOf(origin).FindSuccessor(id, route, Time::max(), std::move(done));
  Flush(origin);
}

size_t RouterNet::RandomMember() { return members_[random.Below(members_.size())]; }

bool RouterNet::IsOwner(Id id, Id token) const {
  for (auto next = live_tokens_.lower_bound(id);; ++next) {
    if (next == live_tokens_.end()) next = live_tokens_.begin();
    if (next->first == token) return true;
    if (!peers_[next->second].joining) return false;
  }
}

bool RouterNet::IsIdeal() {
  if (absl::c_any_of(peers_, [](const Peer& peer) { return peer.joining; })) return false;
  TokenTable truth(SpaceOf(ring_));
  for (const size_t node : members_) truth.Add(*peers_[node].descriptor);
  return absl::c_all_of(members_, [&](size_t node) {
    const RoutingState& state = RouterOf(node).state();
    const Descriptor& self = *peers_[node].descriptor;
    return truth.RoutingPeers(self, options_.successors, Everyone) ==
           state.table().RoutingPeers(self, options_.successors, state.up());
  });
}

void RouterNet::Flush(size_t node) {
  Router& router = *peers_[node].router;
  router.TakeChanges();
  for (auto& [to, message] : router.TakeMessages()) {
    if (message.has_ping()) peers_[node].busy_until = scheduler.now() + kBusyFor;
    Send(node, PeerOf(to), std::move(message));
  }
  if (peers_[node].joining) {
    const auto found_successor = [&](Id token) {
      return IsOwner(token + 1,
                     router.state().table().Successor(token + 1, router.state().up())->id);
    };
    if (absl::c_all_of(peers_[node].descriptor->tokens(), found_successor)) Admit(node);
  }
  if (peers_[node].next_tick != Time::max() || !router.idle()) ScheduleTick(node);
}

void RouterNet::Send(size_t from, size_t to, peer::Routing message) {
  ++messages;
  message_bytes += message.ByteSizeLong();
  if (!peers_[to].alive && !message.steps().empty()) dead_nodes_asked.insert(to);
  const Duration delay(static_cast<int64_t>(-kMeanDelayUs * std::log1p(-random.Fraction())));
  scheduler.After(delay, [this, from, to, arrived = std::move(message)] {
    if (!peers_[to].alive) return;
    Router& router = RouterOf(to);
    router.liveness().OnHeard(IdOfPeer(from), peers_[from].descriptor->address());
    router.Receive(IdOfPeer(from), arrived);
    Flush(to);
  });
}

void RouterNet::ScheduleTick(size_t node) {
  Peer& peer = peers_[node];
  if (!peer.router) return;
  const bool busy = scheduler.now() < peer.busy_until || !peer.router->idle();
  if (!busy && !peer.stabilize_every) return;
  const Time when = scheduler.now() + (busy ? kBusyTick : *peer.stabilize_every / 10);
  if (when >= peer.next_tick) return;
  peer.next_tick = when;
  scheduler.At(when, [this, node] {
    if (peers_[node].next_tick != scheduler.now()) return;
    peers_[node].next_tick = Time::max();
    if (!peers_[node].router) return;
    peers_[node].router->Tick();
    Flush(node);
    ScheduleTick(node);
  });
}

}  // namespace chord::sim
