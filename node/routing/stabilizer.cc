#include "node/routing/stabilizer.h"

namespace chord {
namespace {

using std::chrono::milliseconds;

constexpr size_t kNeighboursPerRound = 2;
constexpr size_t kMaxLostPeers = 32;
constexpr milliseconds kDescribeGap{200};
constexpr milliseconds kRoundAfterNews{50};
constexpr std::chrono::seconds kFingerLookupTimeout{10};

// The element after `last`, round and round.
template <typename Tree>
auto NextAfter(const Tree& tree, NodeId last) {
  const auto next = tree.upper_bound(last);
  return next == tree.end() ? tree.begin() : next;
}

}  // namespace

void Stabilizer::Receive(NodeId from, const peer::Routing& message) {
  for (const peer::Introduction& introduction : message.introductions()) Learn(introduction);
  for (const peer::Brief& brief : message.briefs()) {
    const NodeId node{brief.id()};
    if (state_.directory.Lacks(node, brief.version())) Describe(node, from);
  }
  for (const uint64_t id : message.describe()) {
    if (state_.directory.Find(NodeId{id}) != nullptr) {
      Introduce(NodeId{id}, *state_.outbox[from].add_introductions());
    }
  }
  if (message.has_stabilize()) {
    Notify(from, message.stabilize().version());
    AnswerStabilize(from, message.stabilize());
  }
  if (state_.directory.Find(from) != nullptr) {
    Notify(from, std::max(message.ping().version(), message.pong().version()));
  }
}

void Stabilizer::Learn(const peer::Introduction& introduction) {
  const Descriptor& node = introduction.node();
  if (!state_.directory.Lacks(IdOf(node), node.version())) return;
  state_.directory.Learn(std::make_shared<const Descriptor>(node));
  state_.liveness.SuggestAddress(IdOf(node), node.address(), true);
  if (introduction.has_down_for_ms()) {
    state_.liveness.SuggestDown(IdOf(node), milliseconds(introduction.down_for_ms()));
  } else if (state_.HealthOf(IdOf(node)) == Health::kDown) {
    state_.liveness.Expect(IdOf(node));
  }
  if (state_.caches_whole_ring()) {
    next_round_ = std::min(next_round_, state_.clock.now + kRoundAfterNews);
  }
}

void Stabilizer::Introduce(NodeId node, peer::Introduction& introduction) const {
  *introduction.mutable_node() = *state_.directory.Find(node);
  if (const std::optional<Duration> down_for = state_.liveness.DownFor(node)) {
    introduction.set_down_for_ms(Millis(*down_for));
  }
}

void Stabilizer::Describe(NodeId node, NodeId source) {
  const auto [asked, is_new] = described_at_.try_emplace(node, state_.clock.now);
  if (!is_new && state_.clock.now - asked->second < kDescribeGap) return;
  asked->second = state_.clock.now;
  state_.outbox[source].add_describe(Raw(node));
}

// Whether the sender is a closer predecessor follows from its tokens, once they are in the table.
void Stabilizer::Notify(NodeId from, uint64_t version) {
  if (state_.directory.Lacks(from, version)) Describe(from, from);
}

void Stabilizer::Stabilize(NodeId neighbour) {
  peer::Stabilize& request = *state_.outbox[neighbour].mutable_stabilize();
  request.Clear();
  request.set_version(state_.directory.self().version());
  state_.liveness.Expect(neighbour);
  if (state_.caches_whole_ring()) return request.set_digest(state_.directory.digest());
  if (const auto tokens = neighbours_.find(neighbour); tokens != neighbours_.end()) {
    request.mutable_tokens()->Add(tokens->second.begin(), tokens->second.end());
  }
  for (const auto& [id, node] : state_.directory.nodes()) {
    if (state_.HealthOf(id) == Health::kDown && Wants(id)) request.add_lost(Raw(id));
  }
}

void Stabilizer::AnswerStabilize(NodeId from, const peer::Stabilize& request) {
  absl::btree_set<NodeId> nodes;
  if (request.has_digest() && request.digest() != state_.directory.digest()) {
    for (const auto& [id, node] : state_.directory.nodes()) nodes.insert(id);
  }
  for (const Id token : request.tokens()) {
    state_.table().AddNeighbours({token, from}, state_.options.successors, state_.not_down(),
                                 nodes);
    state_.AddPlacementPeers({token, from}, nodes);
  }
  for (const uint64_t id : request.lost()) nodes.insert(NodeId{id});
  for (const NodeId id : nodes) {
    if (const Descriptor* node = state_.directory.Find(id)) {
      peer::Brief& brief = *state_.outbox[from].add_briefs();
      brief.set_id(Raw(id));
      brief.set_version(node->version());
    }
  }
}

void Stabilizer::OnHealthChange(NodeId node) {
  refreshed_generation_ = 0;
  if (state_.HealthOf(node) == Health::kUp && state_.directory.Find(node) != nullptr) {
    Introduce(state_.self(), *state_.outbox[node].add_introductions());
  }
}

void Stabilizer::Refresh() {
  const uint64_t generation = state_.directory.generation();
  if (std::exchange(refreshed_generation_, generation) == generation) return;
  const Descriptor& self = state_.directory.self();
  const TokenTable& table = state_.table();

  needed_ = table.RoutingPeers(self, state_.options.successors, state_.not_down());
  for (const NodeId node : needed_) {
    if (state_.HealthOf(node) == Health::kUnknown) state_.liveness.Expect(node);
  }

  const auto answered = [this](NodeId node) { return node != state_.self() && state_.up()(node); };
  absl::btree_map<NodeId, std::vector<Id>> neighbours;
  for (const Id token : self.tokens()) {
    for (const std::optional<Token>& next_to :
         {table.Successor(token, answered), table.Predecessor(token, answered)}) {
      if (next_to) neighbours[next_to->node].push_back(token);
    }
  }
  neighbours_.swap(neighbours);
  // Asking a new neighbour at once is how a joiner closes in on its place.
  if (state_.caches_whole_ring()) return;
  for (const auto& [node, tokens] : neighbours_) {
    const auto before = neighbours.find(node);
    if (before == neighbours.end() || before->second != tokens) Stabilize(node);
  }
}

void Stabilizer::Tick() {
  if (!state_.caches_whole_ring() && next_finger_ < hurry_until_finger_) FixFingers();
  if (state_.clock.now < next_round_) return;
  next_round_ = state_.clock.now + state_.options.stabilize_every;
  Refresh();

  for (size_t i = 0; i < std::min(kNeighboursPerRound, neighbours_.size()); ++i) {
    last_neighbour_ = NextAfter(neighbours_, last_neighbour_)->first;
    Stabilize(last_neighbour_);
  }
  // A fellow replica needn't be a routing peer, and nothing else checks on it while its arc is
  // idle.
  absl::btree_set<NodeId> checked = needed_;
  for (const NodeId node : pinned_) {
    if (node != state_.self() && state_.HealthOf(node) != Health::kDown) checked.insert(node);
  }
  if (!checked.empty()) {
    last_checked_ = *NextAfter(checked, last_checked_);
    if (state_.caches_whole_ring()) {
      Stabilize(last_checked_);
    } else {
      state_.liveness.Expect(last_checked_);
    }
  }
  if (!state_.caches_whole_ring()) FixFingers();
  FindPinned();
  Prune();
}

void Stabilizer::FindPinned() {
  pinned_.clear();
  pins_(pinned_);
  for (const NodeId node : pinned_) {
    if (state_.directory.Find(node) != nullptr) continue;
    for (const NodeId source : pinned_) {
      if (source != state_.self() && state_.HealthOf(source) == Health::kUp) {
        state_.outbox[source].add_describe(Raw(node));
      }
    }
  }
}

void Stabilizer::FixAllFingers() {
  hurry_until_finger_ =
      next_finger_ + state_.directory.self().tokens().size() * size_t{IdSpace::kMaxBits};
}

// One finger a period, or all in a row after a join or a finger that was wrong.
void Stabilizer::FixFingers() {
  if (fixing_finger_) return;
  const std::optional<Id> start = NextFingerStart();
  if (!start) return;
  fixing_finger_ = true;
  lookups_.FindSuccessor(
      *start, v1::BEST, state_.clock.now + kFingerLookupTimeout,
      [this](const absl::StatusOr<v1::LookupResponse>& found) {
        fixing_finger_ = false;
        if (!found.ok()) return;
        const NodeId owner{found->owner().node_id()};
        const Descriptor* known = state_.directory.Find(owner);
        // A node's tokens may have changed since it was cached.
        if (owner == state_.self() ||
            (known != nullptr && absl::c_binary_search(known->tokens(), found->owner().token())))
          return;
        Describe(owner, owner);
        FixAllFingers();
      });
}

// Skips the starts that the successor list covers, since stabilization keeps those right.
std::optional<Id> Stabilizer::NextFingerStart() {
  const auto& tokens = state_.directory.self().tokens();
  if (tokens.empty()) return std::nullopt;
  constexpr size_t kBits = IdSpace::kMaxBits;
  const Id token = tokens[static_cast<int>(next_finger_ / kBits % tokens.size())];
  const std::vector<Token> list = state_.table().SuccessorList(
      {token, state_.self()}, state_.options.successors, state_.not_down());
  do {
    const int bit = static_cast<int>(next_finger_++ % kBits);
    if (bit >= state_.space().bits()) continue;
    const Id start = state_.space().FingerStart(token, bit);
    if (!state_.space().InOpenClosed(start, token, list.back().id)) {
      if (bit + 1 == state_.space().bits()) next_finger_ += kBits - 1 - bit;
      return start;
    }
  } while (next_finger_ % kBits != 0);
  return std::nullopt;
}

bool Stabilizer::Wants(NodeId node) const {
  const Descriptor* known = state_.directory.Find(node);
  return known != nullptr ? known->phase() != Descriptor::LEFT : pinned_.contains(node);
}

bool Stabilizer::PeersContacted() const {
  return absl::c_none_of(needed_,
                         [this](NodeId n) { return state_.HealthOf(n) == Health::kUnknown; });
}

void Stabilizer::Prune() {
  absl::erase_if(described_at_,
                 [&](const auto& asked) { return state_.clock.now - asked.second > kDescribeGap; });
  if (!state_.caches_whole_ring()) {
    const Descriptor& self = state_.directory.self();
    absl::btree_set<NodeId> keep =
        state_.table().RoutingPeers(self, state_.options.successors, state_.up());
    keep.insert(needed_.begin(), needed_.end());
    keep.insert(pinned_.begin(), pinned_.end());
    for (const Id token : self.tokens()) {
      state_.AddPlacementPeers({token, state_.self()}, keep);
    }
    // Lost peers are how a ring that was split finds its other half. Keep the latest.
    std::vector<std::pair<Duration, NodeId>> lost;
    for (const auto& [id, node] : state_.directory.nodes()) {
      const std::optional<Duration> down_for = state_.liveness.DownFor(id);
      if (down_for && Wants(id)) lost.emplace_back(*down_for, id);
    }
    absl::c_sort(lost);
    for (size_t i = 0; i < std::min(lost.size(), kMaxLostPeers); ++i) keep.insert(lost[i].second);
    state_.directory.Prune(keep, state_.options.route_cache);
  }
  state_.liveness.Prune([this](NodeId node) { return Wants(node); });
}

}  // namespace chord
