#include "node/replication/context.h"

#include "chord/peer/stored.pb.h"

namespace chord {
namespace {

// Long enough for an election or a hand-over; after it, the request looks for a leader elsewhere.
constexpr std::chrono::milliseconds kLongestHold{250};

constexpr std::chrono::milliseconds kRequestPeriod{25};
// Longer than any stall, or one would let the background loose, and so cause the next.
constexpr std::chrono::milliseconds kQuietAfter{300};
constexpr int kRoundBitsPerRun = 42;

Position RecordPosition(PositionView begin) { return LocalPosition("arc/").append(begin); }

Record Encode(const Fragment& fragment) {
  peer::StoredFragment stored;
  stored.set_term(fragment.term);
  Encode(fragment.view, stored.mutable_view());
  return Record::Unstamped(RecordPosition(fragment.arc.begin), stored.SerializeAsString());
}

}  // namespace

Context::Context(NodeId self_id, uint64_t boot, size_t replica_count,
                 const ReplicationOptions& tuning, const Clock& node_clock, Random& node_random,
                 Store& node_store, RingView& ring_view)
    : self(self_id),
      replicas(replica_count),
      options(tuning),
      clock(node_clock),
      random(node_random),
      store(node_store),
      ring(ring_view),
      fragments(Fragment{.arc = Arc::WholeRing()}),
      round((boot << kRoundBitsPerRun) + 1),
      standing(round) {
  const Position prefix = RecordPosition("");
  for (const Record& record : store.local_records()) {
    if (!record.position().starts_with(prefix)) continue;
    const PositionView begin = record.position().substr(prefix.size());
    peer::StoredFragment stored;
    CHORD_CHECK(stored.ParseFromString(std::string(record.value())));
    Fragment& last = fragments.At(begin);
    Fragment& fragment = last.arc.begin == begin ? last : fragments.Split(last, begin);
    fragment.term = stored.term();
    fragment.view = Decode(stored.view());
  }
}

void Context::NoteRequest() {
  if (now() >= period_ends_at) {
    earlier_requests = requests;
    requests = 0;
    period_ends_at = now() + kRequestPeriod;
  }
  ++requests;
}

bool Context::ServingClients() const {
  return requests > 0 && now() < period_ends_at + kQuietAfter;
}

bool Context::Crowded() const {
  return ServingClients() && earlier_requests >= options.fewest_in_crowd &&
         BackgroundPage().records < options.sync_page.records;
}

PageLimits Context::BackgroundPage() const {
  constexpr size_t kMostParts = 8;
  const PageLimits& whole = options.sync_page;
  const size_t parts =
      ServingClients()
          ? std::clamp<size_t>(2 * whole.records / (1 + earlier_requests), 1, kMostParts)
          : 1;
  return {(whole.records + parts - 1) / parts, whole.bytes / parts};
}

void Context::Touch(Fragment& fragment) {
  Watch(fragment);
  if (Leader* leader = fragment.leader()) leader->calm = false;
  if (!std::exchange(fragment.review_due, true)) reviews_due.push_back(fragment.arc.begin);
}

void Context::WantClaims(Fragment& fragment) {
  if (!std::exchange(fragment.claims_due, true)) claims_due.push_back(fragment.arc.begin);
}

void Context::Put(Record record) {
  store.Put(std::move(record));
  last_change = store.written();
}

void Context::Save(const Fragment& fragment) { Put(Encode(fragment)); }

Fragment& Context::Carve(const Arc& piece) {
  Fragment* fragment = &fragments.At(piece.begin);
  CHORD_CHECK(fragment->arc.Covers(piece));
  if (fragment->arc.begin != piece.begin) fragment = &Split(*fragment, piece.begin);
  if (fragment->arc.end != piece.end) Split(*fragment, piece.end);
  Touch(*fragment);
  return *fragment;
}

Fragment& Context::Split(Fragment& fragment, PositionView at) {
  Fragment& upper = fragments.Split(fragment, at);
  Count(Event::kArcSplit);
  Save(upper);
  Touch(fragment);
  Touch(upper);
  return upper;
}

void Context::AbsorbNext(Fragment& lower, Fragment& upper) {
  CHORD_CHECK(lower.term == upper.term && lower.view == upper.view);
  absl::c_move(upper.held, std::back_inserter(lower.held));
  Put(Record::Absent(RecordPosition(upper.arc.begin)));
  Count(Event::kArcMerged);
  fragments.AbsorbNext(lower);
  Touch(lower);
}

Fragment* Context::Led(PositionView position, Term term) {
  Fragment& fragment = fragments.At(position);
  return fragment.term == term && fragment.leader() != nullptr ? &fragment : nullptr;
}

Follower& Context::Follow(Fragment& fragment, Term term, NodeId leader) {
  if (Leader* deposed = fragment.leader()) {
    if (!deposed->hand_over) Count(Event::kLeaderDeposed);
    for (const auto& [position, key] : deposed->in_flight) {
      for (const Pending& pending : key.waiters) Abandon(pending);
    }
    for (const Pending& read : deposed->reads) Bounce(read.request);
    for (const PendingScan& scan : deposed->scans) Bounce(scan.request);
    for (const auto& [position, settling] : deposed->settling) {
      for (const Request& request : settling.requests) Bounce(request);
    }
    for (const Request& parked : watches.Close(fragment.arc)) Bounce(parked);
  }
  if (term > fragment.term) {
    fragment.term = term;
    ++standing;
    Save(fragment);
  }
  Touch(fragment);
  fragment.role = Follower{.leader = leader};
  return *fragment.follower();
}

void Context::Abandon(const Pending& pending) {
  Reply(pending.request, {.outcome = pending.round == 0 ? Outcome::kUnknown : Outcome::kNotLeader});
}

Stamp Context::NextStamp(Fragment& fragment) {
  CHORD_CHECK(fragment.leader()->seq < Stamp::kMaxSeq);
  return {fragment.term, ++fragment.leader()->seq};
}

void Context::ChangeView(Fragment& fragment, View view) {
  Leader& leader = *fragment.leader();
  CHORD_CHECK(view.HasVoter(self));
  if (view.voters != fragment.view.voters) leader.barrier = leader.poll_round = round;
  view.stamp = NextStamp(fragment);

  for (auto* member = leader.members.begin(); member != leader.members.end();) {
    if (view.Names(member->node)) {
      ++member;
      continue;
    }
    for (auto& [position, key] : leader.in_flight) key.SetAck(member->node, Stamp());
    leader.removed.push_back(member->node);
    leader.step.reset();
    member = leader.members.erase(member);
  }
  for (const NodeList* nodes : {&view.voters, &view.learners}) {
    for (const NodeId node : *nodes) {
      if (leader.Find(node) != nullptr) continue;
      leader.members.push_back({.node = node,
                                .joined = round,
                                .equal_to = node == self ? fragment.arc.end : fragment.arc.begin,
                                .untracked = node != self});
    }
  }
  fragment.view = std::move(view);
  Save(fragment);
  Touch(fragment);
}

void Context::Hold(Fragment& fragment, Request request) {
  const Time until = std::min<Time>(request.deadline, now() + kLongestHold);
  fragment.held.push_back({std::move(request), until});
  Watch(fragment);
}

}  // namespace chord
