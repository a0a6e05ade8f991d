#include "node/core/registry.h"

#include "fmt/core.h"
#include "node/ring/limits.h"

namespace chord {

Record Registry::Found(const Descriptor& founder) {
  peer::StoredMembers members;
  *members.add_nodes() = founder;
  const Stamp first(1, 1);
  return {Record::Kind::kValue, RegisterPosition(), members.SerializeAsString(), first, first};
}

void Registry::Admit(const peer::Application& application,
                     std::function<void(const absl::StatusOr<Descriptor>&)> done) {
  constexpr size_t kMostSearches = 1024;
  const auto admitted = std::make_shared<Descriptor>();
  Change(
      [this, application, admitted](Roster& roster) {
        const Descriptor& node = *admitted = application.node();
        absl::Status status = roster.Succeed(NodeId{application.replaces()}, node);
        if (status.ok() && roster.Find(IdOf(node)) == nullptr) status = FreeTokens(node, roster);
        return status.ok()
                   ? roster.Join(*admitted, application.token_count(), searches_[IdOf(node)])
                   : status;
      },
      [this, admitted, done = std::move(done)](const absl::Status& status) {
        // Applicants that gave up must not pile up.
        if (!absl::IsUnavailable(status)) searches_.erase(IdOf(*admitted));
        if (searches_.size() > kMostSearches) searches_.erase(searches_.begin());
        status.ok() ? done(*admitted) : done(status);
      });
}

// A dead node's token may be taken over, so that a wiped node can have its place back.
absl::Status Registry::FreeTokens(const Descriptor& claimant, Roster& roster) const {
  const absl::flat_hash_set<Id> claimed(claimant.tokens().begin(), claimant.tokens().end());
  const auto is_claimed = [&](Id token) { return claimed.contains(token); };
  for (const Descriptor& holder : roster.nodes()) {
    const auto token = absl::c_find_if(holder.tokens(), is_claimed);
    if (token == holder.tokens().end()) continue;
    if (absl::Status status = CheckClaim(holder, *token); !status.ok()) return status;
  }
  for (Descriptor& holder : roster.nodes()) {
    auto& tokens = *holder.mutable_tokens();
    tokens.erase(std::remove_if(tokens.begin(), tokens.end(), is_claimed), tokens.end());
  }
  return absl::OkStatus();
}

absl::Status Registry::CheckClaim(const Descriptor& holder, Id token) const {
  const RoutingState& ring = router_.state();
  if (ring.liveness.IsDead(IdOf(holder))) return absl::OkStatus();
  const Descriptor* latest = ring.directory.Find(IdOf(holder));
  const std::string taken =
      fmt::format("token {} is taken by {}", token, NameOf(latest != nullptr ? *latest : holder));
  if (ring.HealthOf(IdOf(holder)) == Health::kDown) {
    return absl::UnavailableError(taken + ", which is down; it is free once --repair-after passes");
  }
  return absl::AlreadyExistsError(taken + "; change --tokens");
}

void Registry::Change(std::function<absl::Status(Roster&)> change, Done done) {
  queued_.push_back({std::move(change), std::move(done)});
  if (running_.empty()) FinishBatch(true);
}

void Registry::Read() {
  dispatcher_.Submit({.subject = Record::Absent(RegisterPosition()), .deadline = deadline_},
                     [this](const Result& result) {
                       const bool read =
                           result.outcome == Outcome::kOk || result.outcome == Outcome::kNotFound;
                       read ? Write(result.record) : FinishBatch(false);
                     });
}

void Registry::Write(const Record& current) {
  peer::StoredMembers members;
  CHORD_CHECK(members.ParseFromString(std::string(current.value())));
  Roster roster(ring_, *members.mutable_nodes(), *members.mutable_layout(),
                [this](NodeId node) { return router_.state().liveness.IsDead(node); });
  mender(roster);
  for (Update& update : running_) update.result = update.change(roster);
  if (members.layout().version() == 0) members.clear_layout();
  const std::string value = members.SerializeAsString();
  if (value == current.value()) {
    observer(members, false);
    return FinishBatch(true);
  }
  Request request = Request::Of(
      {.action = Step::Action::kPut,
       .condition = current.live() ? Step::Condition::kRevision : Step::Condition::kAbsent,
       .revision = current.revision(),
       .operand = Record::Unstamped(RegisterPosition(), value)});
  request.deadline = deadline_;
  dispatcher_.Submit(std::move(request), [this, members](const Result& result) {
    if (result.only_outcome() != Outcome::kOk) return Read();
    observer(members, true);
    FinishBatch(true);
  });
}

void Registry::FinishBatch(bool applied) {
  // Balancing a large ring takes a while, and the node answers nothing meanwhile.
  constexpr ptrdiff_t kMostAtOnce = 4;
  const auto rest = queued_.begin() + std::min(std::ssize(queued_), kMostAtOnce);
  const std::vector<Update> finished = std::exchange(running_, {queued_.begin(), rest});
  queued_.erase(queued_.begin(), rest);
  deadline_ = surroundings_.now() + kDefaultTimeout / 2;
  if (!running_.empty()) Read();
  for (const Update& update : finished) {
    update.done(applied ? update.result
                        : absl::UnavailableError("the ring's register of members is unavailable: "
                                                 "too many of the nodes that hold it are down"));
  }
}

}  // namespace chord
