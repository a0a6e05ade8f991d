#include "node/core/registry.h"

#include "fmt/core.h"
#include "node/ring/limits.h"

namespace chord {
namespace {

Position RegisterPosition() { return SystemPosition("members"); }

auto FindMember(peer::StoredMembers& members, NodeId node) {
  return absl::c_find_if(*members.mutable_nodes(),
                         [node](const Descriptor& member) { return IdOf(member) == node; });
}

// The latest leavers stay listed, so that an application which was delayed can't register one
// again.
absl::Status MarkLeft(peer::StoredMembers& members, NodeId node) {
  constexpr int kLeaversListed = 256;
  auto& nodes = *members.mutable_nodes();
  const auto leaver = FindMember(members, node);
  if (leaver == nodes.end() || HasLeft(*leaver)) return absl::OkStatus();
  nodes.erase(leaver);
  nodes.Add()->set_id(Raw(node));
  nodes.rbegin()->set_phase(Descriptor::LEFT);
  if (absl::c_count_if(nodes, HasLeft) > kLeaversListed)
    nodes.erase(absl::c_find_if(nodes, HasLeft));
  return absl::OkStatus();
}

}  // namespace

Record Registry::Found(const Descriptor& founder) {
  peer::StoredMembers members;
  *members.add_nodes() = founder;
  const Stamp first(1, 1);
  return {Record::Kind::kValue, RegisterPosition(), members.SerializeAsString(), first, first};
}

void Registry::Admit(const Descriptor& node, uint32_t token_count,
                     std::function<void(const absl::StatusOr<Descriptor>&)> done) {
  const auto admitted = std::make_shared<Descriptor>();
  Enqueue(
      {.change =
           [this, node, token_count, admitted](peer::StoredMembers& members) {
             *admitted = node;
             return AddMember(members, *admitted, token_count);
           },
       .done = [admitted, done = std::move(done)](
                   const absl::Status& status) { status.ok() ? done(*admitted) : done(status); }});
}

absl::Status Registry::AddMember(peer::StoredMembers& members, Descriptor& node,
                                 uint32_t count) const {
  if (const auto known = FindMember(members, IdOf(node)); known != members.nodes().end()) {
    if (HasLeft(*known)) return absl::FailedPreconditionError("this node has left the ring");
    *node.mutable_tokens() = known->tokens();
    return absl::OkStatus();
  }
  const TokenWish wish{.exact = {node.tokens().begin(), node.tokens().end()}, .count = count};
  absl::flat_hash_set<Id> taken;
  for (const Descriptor& member : members.nodes()) {
    taken.insert(member.tokens().begin(), member.tokens().end());
  }
  const absl::StatusOr<std::vector<Id>> tokens =
      ChooseTokens(router_.state().space(), IdOf(node), wish, taken);
  if (!tokens.ok()) return tokens.status();

  if (absl::c_any_of(*tokens, [&](Id token) { return taken.contains(token); })) {
    peer::StoredMembers changed = members;
    for (Descriptor& holder : *changed.mutable_nodes()) {
      for (const Id token : *tokens) {
        if (absl::Status status = ClaimToken(holder, token); !status.ok()) return status;
      }
    }
    members.Swap(&changed);
  }
  node.mutable_tokens()->Assign(tokens->begin(), tokens->end());
  *members.add_nodes() = node;
  return absl::OkStatus();
}

// A dead node's token may be taken over, so that a wiped node can have its place back.
absl::Status Registry::ClaimToken(Descriptor& holder, Id token) const {
  const auto held = absl::c_find(holder.tokens(), token);
  if (held == holder.tokens().end()) return absl::OkStatus();
  const RoutingState& ring = router_.state();
  if (ring.liveness.IsDead(IdOf(holder))) {
    holder.mutable_tokens()->erase(held);
    return absl::OkStatus();
  }
  const Descriptor* latest = ring.directory.Find(IdOf(holder));
  const std::string taken =
      fmt::format("token {} is taken by {}", token, NameOf(latest != nullptr ? *latest : holder));
  if (ring.HealthOf(IdOf(holder)) == Health::kDown) {
    return absl::UnavailableError(taken + ", which is down; it is free once --repair-after passes");
  }
  return absl::AlreadyExistsError(taken + "; change --tokens");
}

void Registry::StartLeave(NodeId node, bool force, Done done) {
  Enqueue({.change = [=, this](auto& members) { return MarkLeaving(members, node, force); },
           .done = std::move(done)});
}

absl::Status Registry::MarkLeaving(peer::StoredMembers& members, NodeId node, bool force) const {
  const auto leaver = FindMember(members, node);
  if (leaver == members.nodes().end() || leaver->phase() != Descriptor::MEMBER) {
    return absl::OkStatus();
  }
  const RoutingState& ring = router_.state();
  const auto remaining =
      static_cast<size_t>(absl::c_count_if(members.nodes(), [&](const Descriptor& member) {
        return IdOf(member) != node && TakesArcs(member, ring.liveness.IsDead(IdOf(member)));
      }));
  if (remaining == 0) {
    return absl::FailedPreconditionError(
        "this is the last node, and its data would have nowhere to go; to end the ring, stop it");
  }
  if (remaining < ring.replicas && !force) {
    return absl::FailedPreconditionError(
        fmt::format("leaving would leave {} node(s) for {} replicas; add a node, or use --force",
                    remaining, ring.replicas));
  }
  leaver->set_phase(Descriptor::LEAVING);
  return absl::OkStatus();
}

void Registry::FinishLeave(NodeId node, Done done) {
  Enqueue({.change = [node](auto& members) { return MarkLeft(members, node); },
           .done = std::move(done)});
}

void Registry::Enqueue(Update update) {
  queued_.push_back(std::move(update));
  if (running_.empty()) FinishBatch(true);
}

void Registry::Read() {
  dispatcher_.Submit({.subject = Record::Absent(RegisterPosition()), .deadline = deadline_},
                     [this](const Result& result) {
                       result.outcome == Outcome::kOk ? Write(result.record) : FinishBatch(false);
                     });
}

void Registry::Write(const Record& current) {
  peer::StoredMembers members;
  CHORD_CHECK(members.ParseFromString(std::string(current.value())));
  for (Update& update : running_) update.result = update.change(members);
  const std::string value = members.SerializeAsString();
  if (value == current.value()) return FinishBatch(true);
  Request request = Request::Of({.action = Step::Action::kPut,
                                 .condition = Step::Condition::kRevision,
                                 .revision = current.revision(),
                                 .operand = Record::Unstamped(RegisterPosition(), value)});
  request.deadline = deadline_;
  dispatcher_.Submit(std::move(request), [this](const Result& result) {
    result.only_outcome() == Outcome::kOk ? FinishBatch(true) : Read();
  });
}

void Registry::FinishBatch(bool applied) {
  const std::vector<Update> finished = std::exchange(running_, std::exchange(queued_, {}));
  deadline_ = surroundings_.now() + kDefaultTimeout / 2;
  if (!running_.empty()) Read();
  for (const Update& update : finished) {
    update.done(applied ? update.result
                        : absl::UnavailableError("the ring's register of members is unavailable: "
                                                 "too many of the nodes that hold it are down"));
  }
}

}  // namespace chord
