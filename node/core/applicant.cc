#include "node/core/applicant.h"

#include "absl/strings/str_join.h"
#include "fmt/core.h"
#include "node/core/sessions.h"
#include "node/ring/limits.h"
#include "node/ring/partitioner.h"
#include "node/ring/roster.h"

namespace chord {
namespace {

constexpr std::chrono::milliseconds kApplyEvery{100};
constexpr std::chrono::seconds kInitPatience{2};
constexpr uint32_t kDefaultReplicas = 3;

}  // namespace

Applicant::Applicant(Surroundings& surroundings, const Identity& identity)
    : surroundings_(surroundings), identity_(identity), seeds_(surroundings.options.join) {
  for (const std::string& peer : surroundings.options.former_peers) {
    if (!absl::c_linear_search(seeds_, peer)) seeds_.push_back(peer);
  }
  std::erase(seeds_, surroundings.options.address);
  Explain(surroundings.options.replaces != NodeId::kNone
              ? "this node's data is damaged: waiting for its peers to rebuild it"
          : seeds_.empty()
              ? "this node has no ring yet: found one with `chord init`, or restart it with --join"
              : fmt::format("this node has no ring yet: waiting to join through {}, or for "
                            "`chord init`",
                            absl::StrJoin(seeds_, ", ")));
}

void Applicant::Explain(const std::string& reason) {
  reason_ = reason;
  if (explained_.insert(reason).second) surroundings_.Info(reason);
}

void Applicant::Init(const v1::InitRequest& request, InitDone done) {
  if (founding_ || entry_) {
    return done(absl::FailedPreconditionError("this node is already founding or joining a ring"));
  }
  if (surroundings_.options.replaces != NodeId::kNone) {
    return done(absl::FailedPreconditionError(
        "this node's data is damaged, and it is waiting to be rebuilt by its ring; to found an "
        "empty one instead, move its data directory away"));
  }
  v1::RingSettings ring = request.settings();
  ring.set_uid(surroundings_.random.NonZero());
  if (ring.bits() == 0) ring.set_bits(IdSpace::kMaxBits);
  if (ring.replicas() == 0) ring.set_replicas(kDefaultReplicas);
  if (ring.partitioner().empty()) ring.set_partitioner(std::string(Partitioner::kDefaultName));
  if (const absl::Status status = CheckSettings(ring); !status.ok()) return done(status);
  const TokenWish& wish = surroundings_.options.tokens;
  Descriptor self = identity_.descriptor();
  self.mutable_tokens()->Assign(wish.exact.begin(), wish.exact.end());
  Roster::Nodes nobody;
  v1::Layout layout;
  if (const absl::Status status = Roster(ring, nobody, layout).Join(self, wish.count); !status.ok())
    return done(status);

  founding_ = {.entry = {.ring = ring,
                         .tokens = {self.tokens().begin(), self.tokens().end()},
                         .founded = std::move(done)},
               .force = request.force(),
               .unanswered = {seeds_.begin(), seeds_.end()},
               .deadline = surroundings_.now() + kInitPatience};
  next_try_ = surroundings_.now();
}

void Applicant::Send(const std::string& address, peer::Packet packet) {
  packet.set_from(Raw(identity_.id()));
  packet.set_from_address(surroundings_.options.address);
  packet.set_to_address(address);
  surroundings_.environment.Send(address, std::move(packet));
}

void Applicant::Receive(const peer::Packet& packet) {
  if (packet.has_admission()) return OnAdmission(packet);
  if (packet.rejection().cause() == peer::Rejection::REMOVED && packet.to() == Raw(identity_.id()))
    return surroundings_.environment.Halt(RemovedError());
  if (packet.has_rejection()) return;
  if (!packet.has_application()) {
    // Members may hear that this node was admitted before it does.
    if (packet.to() == Raw(identity_.id())) return;
    if (seeds_.empty()) {
      Explain(
          fmt::format("this node has no ring, but the node at {} expects a member here. If "
                      "this one was wiped, restart it with --join; don't run `chord init`",
                      packet.from_address()));
    }
    return Send(packet.from_address(), RejectionOf(packet, peer::Rejection::NO_RING));
  }
  peer::Packet answer;
  answer.set_to(packet.from());
  answer.mutable_admission()->set_seed(packet.to_address());
  const bool to_self = packet.from() == Raw(identity_.id());
  answer.mutable_admission()->set_verdict(founding_ && !to_self ? peer::Admission::FOUNDING
                                                                : peer::Admission::NO_RING);
  Send(packet.from_address(), std::move(answer));
}

void Applicant::OnAdmission(const peer::Packet& packet) {
  if (packet.to() != Raw(identity_.id()) || entry_) return;
  const peer::Admission& admission = packet.admission();
  if (admission.verdict() == peer::Admission::NO_RING) {
    if (founding_) founding_->unanswered.erase(admission.seed());
    return;
  }
  if (founding_) {
    const bool rival = admission.verdict() == peer::Admission::FOUNDING;
    RefuseInit(fmt::format("the node at {}, in --join, {} a ring; this node will join it",
                           admission.seed(), rival ? "is founding" : "already belongs to"));
  } else if (admission.verdict() == peer::Admission::WAIT) {
    Explain(fmt::format("waiting to join through {}: {}", admission.seed(), admission.reason()));
  }
  if (admission.verdict() == peer::Admission::REFUSED) {
    surroundings_.environment.Halt(
        absl::FailedPreconditionError("can't join the ring: " + admission.reason()));
  } else if (admission.verdict() == peer::Admission::ADMITTED) {
    entry_ = {.ring = admission.settings(),
              .tokens = {admission.tokens().begin(), admission.tokens().end()},
              .peers = {admission.members().begin(), admission.members().end()},
              .layout = admission.layout()};
  }
}

void Applicant::RefuseInit(const std::string& why) {
  std::exchange(founding_, std::nullopt)->entry.founded(absl::FailedPreconditionError(why));
}

std::optional<Applicant::Entry> Applicant::Advance() {
  if (founding_) AdvanceFounding();
  if (entry_) return std::move(entry_);
  // The ring must not learn of an id that a crash could still take back.
  const bool id_durable = surroundings_.store.durable() == surroundings_.store.written();
  if (surroundings_.now() < next_try_ || seeds_.empty() || !id_durable) return std::nullopt;
  next_try_ = surroundings_.now() + kApplyEvery;
  if (!founding_) {
    Apply();
    return std::nullopt;
  }
  for (const std::string& seed : founding_->unanswered) {
    peer::Packet question;
    question.mutable_application();
    Send(seed, std::move(question));
  }
  return std::nullopt;
}

// To a few seeds at a time. Admission is idempotent, so it does no harm if several answer.
void Applicant::Apply() {
  constexpr size_t kSeedsAtOnce = 3;
  const TokenWish& wish = surroundings_.options.tokens;
  peer::Packet packet;
  peer::Application& application = *packet.mutable_application();
  *application.mutable_node() = identity_.descriptor();
  application.mutable_node()->mutable_tokens()->Assign(wish.exact.begin(), wish.exact.end());
  application.set_token_count(wish.count);
  application.set_replaces(Raw(surroundings_.options.replaces));
  for (size_t i = 0; i < std::min(kSeedsAtOnce, seeds_.size()); ++i) {
    Send(seeds_[next_seed_++ % seeds_.size()], packet);
  }
}

void Applicant::AdvanceFounding() {
  if (!founding_->unanswered.empty()) {
    if (surroundings_.now() < founding_->deadline) return;
    if (!founding_->force) {
      return RefuseInit(fmt::format(
          "can't reach {}, in --join, to check that it has no ring yet; start it, or use --force",
          absl::StrJoin(founding_->unanswered, ", ")));
    }
  }
  entry_ = std::move(std::exchange(founding_, std::nullopt)->entry);
}

}  // namespace chord
