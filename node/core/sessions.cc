#include "node/core/sessions.h"

#include "fmt/core.h"

namespace chord {
namespace {

constexpr std::string_view kRunsName = "runs";

}  // namespace

peer::Packet RejectionOf(const peer::Packet& packet, peer::Rejection::Cause cause) {
  peer::Packet answer;
  peer::Rejection& rejection = *answer.mutable_rejection();
  rejection.set_cause(cause);
  rejection.set_nonce(packet.from_run().nonce());
  rejection.set_to(packet.to());
  rejection.set_to_address(packet.to_address());
  return answer;
}

absl::Status OutdatedDirectoryError() {
  return absl::FailedPreconditionError(
      "the data directory is an outdated copy: this node's peers have seen it get further, so it "
      "has forgotten writes that it acknowledged. Empty the directory and join afresh");
}

Sessions::Sessions(Surroundings& surroundings, Identity& identity, Liveness& liveness,
                   Removals& removals)
    : surroundings_(surroundings), identity_(identity), liveness_(liveness), removals_(removals) {
  peer::StoredRuns stored;
  LoadLocal(surroundings_.store, kRunsName, stored);
  for (const peer::StoredRuns::Entry& entry : stored.entries()) {
    sessions_[NodeId{entry.node()}].run = entry.run();
  }
}

void Sessions::Save(absl::FunctionRef<bool(NodeId)> worth_keeping) {
  if (!std::exchange(unsaved_, false)) return;
  peer::StoredRuns stored;
  for (const auto& [node, session] : sessions_) {
    if (session.run.boot() == 0 || !worth_keeping(node)) continue;
    peer::StoredRuns::Entry& entry = *stored.add_entries();
    entry.set_node(Raw(node));
    *entry.mutable_run() = session.run;
  }
  SaveLocal(surroundings_.store, kRunsName, stored);
}

void Sessions::Send(NodeId to, peer::Packet packet) {
  const std::string& address = liveness_.AddressOf(to);
  if (!address.empty()) SendTo(address, to, std::move(packet));
}

void Sessions::SendTo(const std::string& address, NodeId to, peer::Packet packet) {
  packet.set_ring(identity_.ring().uid());
  packet.set_from(Raw(identity_.id()));
  packet.set_from_address(surroundings_.options.address);
  *packet.mutable_from_run() = identity_.run();
  packet.mutable_from_run()->set_progress(progress_);
  packet.set_tentative(!live_);
  packet.set_serial(++last_serial_);
  packet.set_to(Raw(to));
  packet.set_to_address(address);
  if (const auto session = sessions_.find(to); session != sessions_.end()) {
    if (session->second.run.boot() != 0) *packet.mutable_to_run() = session->second.run;
    if (session->second.vouched.boot() != 0) *packet.mutable_vouched() = session->second.vouched;
  }
  surroundings_.environment.Send(address, std::move(packet));
}

void Sessions::SayHello(const std::string& address) {
  peer::Packet hello;
  hello.set_hello(true);
  SendTo(address, NodeId::kNone, std::move(hello));
}

void Sessions::Greet(const peer::Packet& packet) {
  peer::Packet greeting;
  if (packet.hello()) greeting.set_hello_address(packet.to_address());
  SendTo(packet.from_address(), NodeId{packet.from()}, std::move(greeting));
}

Sessions::Verdict Sessions::Admit(const peer::Packet& packet) {
  if (!IsForThisNode(packet)) return Verdict::kIgnore;
  const NodeId from{packet.from()};
  Session& session = sessions_[from];

  const bool knows_this_run = identity_.IsThisRun(packet.to_run());
  if (packet.has_to_run() && !knows_this_run) {
    if (!identity_.HasLivedThrough(packet.to_run())) {
      identity_.MarkOutdated();
      surroundings_.environment.Halt(OutdatedDirectoryError());
      return Verdict::kIgnore;
    }
    session.vouched = packet.to_run();
  }
  if (!AcceptRun(session, packet)) return Verdict::kIgnore;

  if (packet.serial() <= session.last_serial) return Verdict::kIgnore;
  session.last_serial = packet.serial();
  if (packet.from_run().progress() > session.run.progress()) {
    session.run.set_progress(packet.from_run().progress());
    unsaved_ = true;
  }
  liveness_.OnHeard(from, packet.from_address());
  if (packet.hello() || (packet.has_to_run() && !knows_this_run)) Greet(packet);
  return knows_this_run ? Verdict::kDeliver : Verdict::kRoutingOnly;
}

bool Sessions::IsForThisNode(const peer::Packet& packet) {
  if (packet.has_rejection()) {
    OnRejection(packet);
    return false;
  }
  std::optional<peer::Rejection::Cause> cause;
  if (packet.ring() != identity_.ring().uid()) {
    WarnOfOtherRing(packet.from_address());
    cause = peer::Rejection::OTHER_RING;
  } else if (removals_.nodes().contains(NodeId{packet.from()})) {
    cause = peer::Rejection::REMOVED;
  } else if (packet.from() == Raw(identity_.id())) {
    const bool is_copy = live_ && packet.tentative() && !identity_.IsThisRun(packet.from_run());
    cause = is_copy ? peer::Rejection::DUPLICATE : peer::Rejection::OTHER_NODE;
  } else if (packet.to() != 0 && packet.to() != Raw(identity_.id())) {
    cause = peer::Rejection::OTHER_NODE;
  } else {
    return true;
  }
  peer::Packet answer = RejectionOf(packet, *cause);
  answer.mutable_rejection()->set_detail(surroundings_.options.address);
  SendTo(packet.from_address(), NodeId::kNone, std::move(answer));
  return false;
}

void Sessions::OnRejection(const peer::Packet& packet) {
  const peer::Rejection& rejection = packet.rejection();
  if (rejection.nonce() != identity_.run().nonce()) return;
  if (rejection.cause() == peer::Rejection::REMOVED) return removals_.Obey();
  if (rejection.cause() == peer::Rejection::DUPLICATE) {
    return surroundings_.environment.Halt(absl::FailedPreconditionError(fmt::format(
        "node {} is already running at {}, and this data directory is a copy of that node's. "
        "Empty the directory and join afresh",
        Hex(identity_.id()), rejection.detail())));
  }
  if (rejection.cause() == peer::Rejection::OTHER_RING) WarnOfOtherRing(rejection.to_address());
  const NodeId intended{rejection.to()};
  if (intended != NodeId::kNone && liveness_.AddressOf(intended) == rejection.to_address()) {
    liveness_.MarkDown(intended);
  }
}

void Sessions::WarnOfOtherRing(const std::string& address) {
  constexpr size_t kMostWarnings = 1000;
  if (warned_.size() >= kMostWarnings || !warned_.insert(address).second) return;
  surroundings_.Warn(
      fmt::format("refusing the node at {}: it belongs to another ring, not to ring {}; was its "
                  "address reused?",
                  address, Hex(identity_.ring().uid())));
}

bool Sessions::AcceptRun(Session& session, const peer::Packet& packet) {
  const NodeId from{packet.from()};
  const peer::Run& run = packet.from_run();
  const bool known = session.run.boot() != 0;
  const bool committed = live_ && !packet.tentative();
  if (committed && run.nonce() == session.run.nonce()) return true;

  const bool newcomer =
      run.nonce() != session.run.nonce() && (packet.tentative() || run.boot() > session.run.boot());
  const std::string& old_address = liveness_.AddressOf(from);
  if (live_ && known && newcomer && !old_address.empty() && old_address != packet.from_address() &&
      liveness_.HealthOf(from) != Health::kDown) {
    if (std::exchange(session.challenger_nonce, run.nonce()) != run.nonce()) {
      session.challenge = liveness_.Probe(from);
    } else if (liveness_.HasAnswered(from, session.challenge)) {
      peer::Packet answer = RejectionOf(packet, peer::Rejection::DUPLICATE);
      answer.mutable_rejection()->set_detail(old_address);
      SendTo(packet.from_address(), NodeId::kNone, std::move(answer));
    }
    return false;
  }

  const bool vouched = packet.vouched().nonce() == session.run.nonce() &&
                       packet.vouched().progress() >= session.run.progress();
  if (!committed || (known && !(newcomer && vouched))) {
    if (committed || packet.hello()) Greet(packet);
    return false;
  }
  if (known && liveness_.HealthOf(from) == Health::kUp) liveness_.MarkDown(from);
  session.run = run;
  session.last_serial = 0;
  unsaved_ = true;
  liveness_.OnHeard(from, packet.from_address());
  liveness_.Probe(from);
  return true;
}

}  // namespace chord
