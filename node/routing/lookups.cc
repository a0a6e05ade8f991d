#include "node/routing/lookups.h"

#include <bit>

#include "fmt/core.h"

namespace chord {
namespace {

constexpr std::chrono::milliseconds kResendAfter{200};

}  // namespace

void Lookups::FindSuccessor(Id id, v1::Route route, Time deadline, Callback done) {
  const auto own = [this](NodeId node) { return node == state_.self(); };
  const std::optional<Token> owner = state_.OwnTokenFor(id);
  const bool owned = owner.has_value();
  const std::optional<Token> start = owned ? owner : state_.table().Predecessor(id, own);
  if (!start) return done(absl::UnavailableError("this node has left the ring"));

  Lookup lookup{.deadline = deadline, .done = std::move(done)};
  lookup.step.set_id(id);
  lookup.step.set_route(route);
  lookup.step.set_confirm(owned);
  state_.Describe(*start, lookup.asked);
  if (owned) lookup.path.push_back(lookup.asked);
  Pursue(std::move(lookup));
}

void Lookups::Pursue(Lookup lookup) {
  while (true) {
    const NodeId node{lookup.asked.node_id()};
    lookup.step.set_token(lookup.asked.token());
    if (node == state_.self()) {
      if (!Advance(lookup, Answer(lookup.step))) return;
      continue;
    }
    state_.liveness.SuggestAddress(node, lookup.asked.address(), lookup.asked.confirmed());
    if (state_.HealthOf(node) != Health::kUp) state_.liveness.Expect(node);
    if (state_.HealthOf(node) != Health::kDown) break;
    StepBack(lookup);
  }
  lookup.step.set_serial(++last_serial_);
  Send(lookup);
  lookups_.emplace(last_serial_, std::move(lookup));
}

void Lookups::Send(Lookup& lookup) {
  *state_.outbox[NodeId{lookup.asked.node_id()}].add_steps() = lookup.step;
  lookup.sent_at = state_.clock.now;
}

bool Lookups::Advance(Lookup& lookup, const peer::StepReply& reply) {
  if (!reply.has_next()) {
    if (lookup.path.empty()) {
      lookup.done(absl::UnavailableError("no live node is known"));
      return false;
    }
    StepBack(lookup);
    return true;
  }
  if (!lookup.step.confirm()) {
    lookup.path.push_back(lookup.asked);
  } else if (reply.next().node_id() == lookup.asked.node_id()) {
    v1::LookupResponse response;
    response.set_id(lookup.step.id());
    *response.mutable_owner() = reply.next();
    *response.mutable_replicas() = reply.replicas();
    for (const v1::TokenHolder& hop : lookup.path) response.add_path(hop.token());
    lookup.done(std::move(response));
    return false;
  }
  lookup.asked = reply.next();
  lookup.step.set_confirm(reply.next_is_owner());
  return true;
}

// The path starts at this node, so there is always a hop to go back to.
void Lookups::StepBack(Lookup& lookup) {
  lookup.step.add_avoid(lookup.asked.node_id());
  lookup.step.set_confirm(false);
  lookup.asked = std::move(lookup.path.back());
  lookup.path.pop_back();
}

peer::StepReply Lookups::Answer(const peer::Step& step) const {
  const auto counts = [&](NodeId node) {
    return state_.HealthOf(node) != Health::kDown &&
           !absl::c_linear_search(step.avoid(), Raw(node));
  };
  const IdSpace& space = state_.space();
  peer::StepReply reply;
  reply.set_serial(step.serial());
  std::optional<Token> next =
      state_.table().Successor(step.confirm() ? step.id() : space.Add(step.token(), 1), counts);
  if (!next || state_.directory.self().tokens().empty()) return reply;

  if (step.confirm() || space.InOpenClosed(step.id(), step.token(), next->id)) {
    reply.set_next_is_owner(true);
  } else if (step.route() != v1::WALK) {
    next = ClosestPrecedingNode({step.token(), state_.self()}, step.id(), step.route(), counts);
  }
  state_.Describe(*next, *reply.mutable_next());
  if (step.confirm()) {
    for (const Token& voter : state_.WantedVoters(step.id())) {
      state_.Describe(voter, *reply.add_replicas());
    }
  }
  return reply;
}

// The first live successor of `from` precedes the id, so there is always such a token.
Token Lookups::ClosestPrecedingNode(Token from, Id id, v1::Route route,
                                    TokenTable::Filter counts) const {
  const TokenTable& table = state_.table();
  const IdSpace& space = state_.space();
  if (route == v1::BEST && state_.options.route_cache > 0) return *table.Predecessor(id, counts);

  Token best = from;
  const auto consider = [&](const Token& token) {
    if (space.InOpen(token.id, best.id, id)) best = token;
  };
  const uint64_t reach = space.Distance(from.id + 1, id);
  for (int bit = static_cast<int>(std::bit_width(reach)) - 1; bit >= 0 && best == from; --bit) {
    consider(*table.Successor(space.FingerStart(from.id, bit), counts));
  }
  if (route != v1::FINGERS) {
    absl::c_for_each(table.SuccessorList(from, state_.options.successors, counts), consider);
  }
  return best;
}

void Lookups::OnReply(const peer::StepReply& reply) {
  auto entry = lookups_.extract(reply.serial());
  if (entry && Advance(entry.mapped(), reply)) Pursue(std::move(entry.mapped()));
}

void Lookups::OnPeerDown(NodeId node) {
  std::vector<Lookup> stuck;
  for (auto it = lookups_.begin(); it != lookups_.end();) {
    const auto current = it++;
    if (current->second.asked.node_id() == Raw(node)) {
      stuck.push_back(std::move(lookups_.extract(current).mapped()));
    }
  }
  for (Lookup& lookup : stuck) Pursue(std::move(lookup));
}

void Lookups::Tick() {
  std::vector<Lookup> expired;
  for (auto it = lookups_.begin(); it != lookups_.end();) {
    const auto current = it++;
    Lookup& lookup = current->second;
    if (state_.clock.now >= lookup.deadline) {
      expired.push_back(std::move(lookups_.extract(current).mapped()));
    } else if (state_.clock.now - lookup.sent_at >= kResendAfter) {
      state_.liveness.Expect(NodeId{lookup.asked.node_id()});
      Send(lookup);
    }
  }
  for (const Lookup& lookup : expired) {
    lookup.done(absl::UnavailableError(fmt::format("the lookup timed out after {} hops, at {}",
                                                   lookup.path.size(), lookup.asked.address())));
  }
}

}  // namespace chord
