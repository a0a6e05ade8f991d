#include "node/core/member.h"

#include "fmt/core.h"
#include "node/core/report.h"

namespace chord {
namespace {

using std::chrono::milliseconds;

constexpr std::string_view kPeersName = "peers";
constexpr milliseconds kSaveEvery{250};
constexpr milliseconds kGreetSeedsEvery{1000};

}  // namespace

Member::Member(Surroundings& surroundings, Identity& identity, bool newcomer,
               const std::vector<peer::Introduction>& peers, const v1::Layout& layout)
    : surroundings_(surroundings),
      identity_(identity),
      router_(identity.ring(), std::make_shared<const Descriptor>(identity.descriptor()),
              surroundings.options.routing, surroundings.clock,
              [this](absl::btree_set<NodeId>& pinned) { replicator_.AddPeers(pinned); }),
      ring_clock_(surroundings.clock),
      view_(router_, ring_clock_, Partitioner(identity.ring())),
      removals_(surroundings, identity, router_),
      sessions_(surroundings, identity, router_.liveness(), removals_),
      replicator_(identity.id(), identity.run().boot(), identity.ring().replicas(),
                  surroundings.options.replication, surroundings.clock, surroundings.random,
                  surroundings.store, view_),
      dispatcher_(surroundings, router_, view_, replicator_),
      registry_(surroundings, identity.ring(), router_, dispatcher_),
      charter_(surroundings, identity, router_, view_, replicator_, registry_, removals_),
      range_keeper_(surroundings, router_, view_, dispatcher_, registry_, charter_),
      departure_(surroundings, identity, router_, replicator_, dispatcher_, registry_),
      rescue_(surroundings, identity, replicator_, charter_, removals_) {
  peer::StoredMembers stored;
  LoadLocal(surroundings.store, kPeersName, stored);
  for (const Descriptor& node : stored.nodes()) {
    router_.Learn(std::make_shared<const Descriptor>(node));
  }
  router_.Join(peers);

  if (!newcomer) {
    vetting_.emplace(surroundings, identity, router_.directory(), sessions_);
    return;
  }
  if (peers.empty()) {
    replicator_.FoundRing();
    surroundings.store.Put(Registry::Found(identity.descriptor()));
  }
  charter_.Adopt(layout);
  SavePeers();
  CommitToRun();
}

void Member::CommitToRun() {
  identity_.CommitToRun();
  run_committed_at_ = surroundings_.store.written();
}

void Member::Start() {
  if (vetting_) {
    const std::optional<absl::Status> verdict = vetting_->Advance();
    if (!verdict) return;
    if (!verdict->ok()) return surroundings_.environment.Halt(*verdict);
    vetting_.reset();
    CommitToRun();
  }
  if (surroundings_.store.durable() < run_committed_at_) return;
  live_ = true;
  sessions_.SetProgress(run_committed_at_);
  sessions_.GoLive();
  surroundings_.Info(fmt::format("serving as {} of ring {}, with {} token(s)",
                                 NameOf(identity_.descriptor()), Hex(identity_.ring().uid()),
                                 identity_.descriptor().tokens_size()));
}

absl::Status Member::Readiness() const {
  if (!departure_.idle()) return absl::UnavailableError("this node is stopping or leaving");
  if (!replicator_.caught_up()) return absl::UnavailableError("this node is catching up");
  return absl::OkStatus();
}

void Member::Receive(const peer::Packet& packet) {
  if (packet.has_application()) return OnApplication(packet);
  if (packet.has_admission()) return;
  if (vetting_) vetting_->OnPacket(packet);
  const Sessions::Verdict verdict = sessions_.Admit(packet);
  if (verdict == Sessions::Verdict::kIgnore) return;
  HandleChanges();

  const NodeId from{packet.from()};
  if (!packet.hello_address().empty()) view_.Introduce(from, from);
  if (packet.has_routing()) {
    if (const peer::Beat& pong = packet.routing().pong();
        pong.wall_ms() != 0 && verdict == Sessions::Verdict::kDeliver) {
      ring_clock_.OnSample(from, Time(Duration(pong.pinged_at_us())), pong.wall_ms());
    }
    charter_.Hear(std::max(packet.routing().ping().layout_version(),
                           packet.routing().pong().layout_version()));
    router_.Receive(from, packet.routing());
    HandleChanges();
  }
  if (verdict != Sessions::Verdict::kDeliver) return;
  // Once it has left, a leader that has yet to hear must not make it a voter.
  if (packet.has_replication() && !has_left()) {
    work_done_ += packet.replication().comparisons_size() + packet.replication().drops_size();
    replicator_.Receive(from, packet.replication());
  }
  if (packet.has_forwarding()) dispatcher_.Receive(from, packet.forwarding());
}

void Member::OnLinkBroken(const std::string& address) {
  if (vetting_) vetting_->OnLinkBroken(address);
  if (!live_) return;
  router_.liveness().OnLinkBroken(address);
  HandleChanges();
}

void Member::HandleChanges() {
  for (const NodeId node : router_.TakeChanges()) {
    const bool down = router_.state().HealthOf(node) == Health::kDown;
    ++health_changes_;
    down ? replicator_.OnPeerLost(node) : replicator_.OnPeerUp(node);
    replicator_.OnRingChanged();
    dispatcher_.OnHealthChange(node);

    const Descriptor* known = router_.directory().Find(node);
    if (known == nullptr || known->phase() == Descriptor::LEFT) {
      reported_down_.erase(node);
    } else if (router_.state().liveness.IsDead(node)) {
      reported_down_.insert(node);
      surroundings_.Warn(NameOf(*known) + " is dead; its replicas are rebuilt elsewhere");
    } else if (down ? reported_down_.insert(node).second : reported_down_.erase(node) != 0) {
      surroundings_.Info(NameOf(*known) + (down ? " is down" : " is up"));
    }
  }
  const uint64_t generation = router_.directory().generation();
  if (std::exchange(seen_generation_, generation) != generation) replicator_.OnRingChanged();
}

bool Member::Advance(bool tick) {
  if (!live_) {
    Start();
    if (!live_) return false;
    tick = true;
  }
  if (tick) Tick();
  rescue_.Advance();
  Flush();
  return replicator_.idle() && dispatcher_.idle() && router_.idle() && departure_.idle();
}

void Member::Tick() {
  router_.Tick();
  HandleChanges();
  CheckClock();
  replicator_.Tick();
  dispatcher_.Tick();
  if (!departure_.closing()) {
    charter_.Tick();
    range_keeper_.Tick();
  }
  departure_.Tick();
  if (surroundings_.now() >= next_save_ || departure_.closing()) {
    next_save_ = surroundings_.now() + kSaveEvery;
    SavePeers();
  }
  if (surroundings_.now() >= next_greeting_) GreetSeeds();
}

void Member::Flush() {
  sessions_.SetProgress(std::min(surroundings_.store.durable(), replicator_.last_change()));
  do {
    HandleChanges();
    SendRouting();
    for (auto& [to, message] : replicator_.Flush()) {
      peer::Packet packet;
      *packet.mutable_replication() = std::move(message);
      sessions_.Send(to, std::move(packet));
    }
    for (auto& [to, message] : dispatcher_.Flush()) {
      peer::Packet packet;
      *packet.mutable_forwarding() = std::move(message);
      sessions_.Send(to, std::move(packet));
    }
  } while (replicator_.has_work() || dispatcher_.has_work());
  SendRouting();
}

void Member::SendRouting() {
  for (auto& [to, message] : router_.TakeMessages()) {
    peer::Packet packet;
    *packet.mutable_routing() = std::move(message);
    sessions_.Send(to, std::move(packet));
  }
}

void Member::SavePeers() {
  const Directory& directory = router_.directory();
  sessions_.Save([&](NodeId node) { return directory.Find(node) != nullptr; });
  if (std::exchange(saved_generation_, directory.generation()) == directory.generation()) return;
  peer::StoredMembers stored;
  for (const auto& [id, node] : directory.nodes()) {
    if (id != identity_.id()) *stored.add_nodes() = *node;
  }
  SaveLocal(surroundings_.store, kPeersName, stored);
}

// When every node has moved, the seeds are the only way back to the others.
void Member::GreetSeeds() {
  next_greeting_ = surroundings_.now() + kGreetSeedsEvery;
  const RoutingState& ring = router_.state();
  std::vector<std::string> seeds = surroundings_.options.join;
  bool all_there = ring.table().node_count() > 1;
  for (const auto& [id, node] : ring.directory.nodes()) {
    if (ring.HealthOf(id) == Health::kUp) std::erase(seeds, node->address());
    if (ring.HealthOf(id) == Health::kDown && node->phase() != Descriptor::LEFT) all_there = false;
  }
  if (all_there) return;
  for (const std::string& seed : seeds) sessions_.SayHello(seed);
}

void Member::CheckClock() {
  constexpr size_t kPeersAsked = 4;
  const RoutingState& ring = router_.state();
  const auto living_peer = [&](NodeId node) {
    return node != ring.self() && !ring.liveness.IsDead(node);
  };
  // A node that is merely cut off mustn't trust its clock: what it expired would count on its
  // return.
  const auto is_sole_voter = [&] {
    for (size_t i = 0; i < replicator_.fragments().size(); ++i) {
      const View& view = replicator_.fragments()[i].view;
      if (view.voters.size() == 1 && view.HasVoter(ring.self())) return true;
    }
    return false;
  };
  ring_clock_.set_alone(!ring.table().Successor(Raw(ring.self()), living_peer) && is_sole_voter());
  if (ring_clock_.wants_samples()) {
    for (const Token& peer : ring.table().DistinctFrom(0, kPeersAsked, ring.up()))
      view_.Expect(peer.node);
  }
  const bool skewed = ring_clock_.skew_ms() != 0;
  if (std::exchange(clock_warned_, skewed) || !skewed) return;
  surroundings_.Warn(fmt::format(
      "this machine's clock is off by {:+.1f} s; keys go on expiring by the ring's time",
      ring_clock_.skew_ms() / 1000.0));
}

void Member::OnApplication(const peer::Packet& packet) {
  const peer::Application& application = packet.application();
  if (!live_ || !application.has_node() || departure_.closing()) {
    return Answer(packet, absl::UnavailableError("it is starting or stopping"));
  }
  if (const NodeId former{application.replaces()};
      former != NodeId::kNone && view_.HealthOf(former) != Health::kDown) {
    view_.Expect(former);
    return Answer(packet, absl::UnavailableError("the node that this one replaces isn't down"));
  }
  const NodeId applicant = IdOf(application.node());
  if (!applicants_.insert(applicant).second) return;
  registry_.Admit(application,
                  [this, packet, applicant](const absl::StatusOr<Descriptor>& admitted) {
                    applicants_.erase(applicant);
                    Answer(packet, admitted);
                  });
}

void Member::Answer(const peer::Packet& packet, const absl::StatusOr<Descriptor>& admitted) {
  if (absl::IsNotFound(admitted.status())) {
    return sessions_.SendTo(packet.from_address(), NodeId{packet.from()},
                            RejectionOf(packet, peer::Rejection::REMOVED));
  }
  peer::Packet answer;
  peer::Admission& admission = *answer.mutable_admission();
  admission.set_seed(packet.to_address());
  if (admitted.ok()) {
    admission.set_verdict(peer::Admission::ADMITTED);
    *admission.mutable_settings() = identity_.ring();
    *admission.mutable_layout() = charter_.layout();
    *admission.mutable_tokens() = admitted->tokens();
    for (const auto& [id, node] : router_.directory().nodes()) {
      router_.Introduce(id, *admission.add_members());
    }
    // So that those who join together hear of each other at once. Its own word must outrank this,
    // since another seed may have told it other tokens.
    Descriptor rumour = *admitted;
    rumour.set_version(rumour.version() - 1);
    router_.Learn(std::make_shared<const Descriptor>(std::move(rumour)));
  } else {
    admission.set_verdict(absl::IsUnavailable(admitted.status()) ? peer::Admission::WAIT
                                                                 : peer::Admission::REFUSED);
    admission.set_reason(std::string(admitted.status().message()));
  }
  sessions_.SendTo(packet.from_address(), NodeId{packet.from()}, std::move(answer));
}

void Member::Lookup(const v1::LookupRequest& request, Time deadline, Lookups::Callback done) {
  const IdSpace& space = router_.state().space();
  const Id id = request.has_id() ? request.id() : view_.partitioner().IdOfKey(request.key());
  if (id > space.max()) {
    return done(absl::InvalidArgumentError(
        fmt::format("id {} is off the ring, whose {}-bit ids run from 0 to {}", id, space.bits(),
                    space.max())));
  }
  router_.FindSuccessor(id, request.route(), deadline, std::move(done));
}

v1::GetRingResponse Member::Ring() const {
  v1::GetRingResponse ring = DescribeRing(identity_.ring(), router_.state());
  *ring.mutable_layout() = charter_.layout();
  return ring;
}

v1::NodeReport Member::Report() {
  v1::NodeReport report;
  *report.mutable_ring() = Ring();
  report.set_successors(router_.state().options.successors);
  report.set_caches_whole_ring(router_.state().caches_whole_ring());
  report.set_peers_contacted(router_.PeersContacted());
  report.set_work_done(work_done_);
  report.set_clock_skew_ms(ring_clock_.skew_ms());
  report.set_clock_disputed(ring_clock_.disputed());
  report.set_layout_pending(charter_.pending());
  report.set_handover_bytes(replicator_.handover_bytes());
  if (const std::optional<Duration> ago = range_keeper_.SettledAgo())
    report.set_ranges_settled_ms_ago(Millis(*ago));
  range_keeper_.Hurry();
  for (const HotKeys::Key& key : dispatcher_.hot_keys().keys()) {
    if (key.requests_per_second == 0 || key.position < kUserSpace) continue;
    v1::HotKey& hot = *report.add_hot_keys();
    hot.set_key(std::string(partitioner().KeyAt(key.position)));
    hot.set_requests_per_second(key.requests_per_second);
  }
  ReportArcs(replicator_, report);
  return report;
}

void Member::ReportWithCounts(std::function<void(v1::NodeReport)> done) {
  CountKeys(surroundings_.store, Report(), std::move(done));
}

v1::LeaveProgress Member::LeaveProgress() const {
  v1::LeaveProgress progress;
  progress.set_arcs_left(departure_.ArcsLeft());
  return progress;
}

}  // namespace chord
