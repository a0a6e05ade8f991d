#include "node/core/node.h"

#include "fmt/core.h"

namespace chord {
namespace {

constexpr std::chrono::milliseconds kBusyTick{10};
constexpr std::chrono::milliseconds kIdleTick{100};

}  // namespace

Node::Node(NodeOptions options, Environment& environment, Store& store, const Clock& clock,
           uint64_t seed)
    : surroundings_{std::move(options), environment, store, clock, Random(seed)},
      identity_(surroundings_) {
  if (const absl::Status status = CheckIdentity(); !status.ok()) {
    environment.Halt(status);
  } else if (identity_.has_ring()) {
    member_.emplace(surroundings_, identity_, false, std::vector<peer::Introduction>(),
                    v1::Layout());
  } else {
    applicant_.emplace(surroundings_, identity_);
  }
}

absl::Status Node::CheckIdentity() const {
  if (identity_.outdated()) return OutdatedDirectoryError();
  if (identity_.removed()) return RemovedError();
  if (!identity_.has_ring()) return absl::OkStatus();
  const Descriptor& node = identity_.descriptor();
  if (node.phase() == Descriptor::LEFT) {
    return absl::NotFoundError(
        "this node has left its ring; to join again, empty the data directory");
  }
  const TokenWish& wish = surroundings_.options.tokens;
  if (!wish.exact.empty() && absl::btree_set<Id>(wish.exact.begin(), wish.exact.end()) !=
                                 absl::btree_set<Id>(node.tokens().begin(), node.tokens().end())) {
    return absl::FailedPreconditionError(
        "--tokens differs from the tokens that this node joined with; drop the flag or, to move "
        "the node, run `chord leave` and join again");
  }
  return absl::OkStatus();
}

void Node::Receive(const peer::Packet& packet) {
  if (member_) member_->Receive(packet);
  if (applicant_) applicant_->Receive(packet);
}

void Node::OnLinkBroken(const std::string& address) {
  if (member_) member_->OnLinkBroken(address);
}

Time Node::Advance() {
  if (applicant_) {
    if (std::optional<Applicant::Entry> entry = applicant_->Advance()) {
      applicant_.reset();
      identity_.JoinRing(entry->ring, entry->tokens, surroundings_.options);
      founded_ = std::move(entry->founded);
      member_.emplace(surroundings_, identity_, true, entry->peers, entry->layout);
    }
  }
  const bool tick = surroundings_.now() >= next_tick_;
  if (tick) last_tick_ = surroundings_.now();
  const bool idle = !member_ || member_->Advance(tick);
  if (founded_ && member_->live()) std::exchange(founded_, nullptr)(identity_.ring());
  surroundings_.store.Commit();
  next_tick_ = last_tick_ + (idle ? kIdleTick : kBusyTick);
  return next_tick_;
}

void Node::Init(const v1::InitRequest& request, Applicant::InitDone done) {
  if (applicant_) return applicant_->Init(request, std::move(done));
  done(absl::FailedPreconditionError(
      fmt::format("this node already belongs to ring {}", Hex(identity_.ring().uid()))));
}

void Node::Stop() {
  if (Member* serving = member()) return serving->Stop();
  surroundings_.environment.Halt(absl::OkStatus());
}

std::string Node::WhyNotServing() const {
  return applicant_ ? applicant_->reason() : "this node is starting";
}

}  // namespace chord
