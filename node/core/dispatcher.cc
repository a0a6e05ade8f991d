#include "node/core/dispatcher.h"

#include <algorithm>

#include "node/core/forwarding.h"

namespace chord {
namespace {

using std::chrono::milliseconds;

// A ticket is the attempt's number, then the slot's.
constexpr int kSlotBits = 18;
constexpr size_t kMaxSlots = size_t{1} << kSlotBits;
constexpr size_t kMaxBytes = 512 << 20;

constexpr size_t kMessageBytes = 1 << 20;
constexpr milliseconds kSlowAnswer{100};
constexpr milliseconds kLostRead{1000};
constexpr milliseconds kFirstRest{5};
constexpr int kMostRestDoublings = 5;
constexpr int kMostRepeats = 3;
constexpr size_t kMostBacklog = 32 << 20;
constexpr size_t kLargeValue = 64 << 10;
constexpr size_t kBulkyBytes = 1 << 10;
constexpr size_t kLookAhead = 4;

}  // namespace

Dispatcher::Dispatcher(Surroundings& surroundings, Router& router, ChordView& view,
                       Replicator& replicator)
    : surroundings_(surroundings),
      router_(router),
      view_(view),
      replicator_(replicator),
      hot_keys_(surroundings.clock, surroundings.random, surroundings.options.fewest_hot_requests),
      coalescer_(surroundings.clock, stats_,
                 [this](Request request, bool from_peer, Callback done) {
                   const bool counts = !from_peer && request.kind != RequestKind::kGet;
                   Run(std::move(request), from_peer, counts, std::move(done));
                 }),
      // Random, so that an answer meant for an earlier run matches nothing.
      last_attempt_(surroundings.random.Next()) {}

Dispatcher::Slot* Dispatcher::Allocate(Request& request) {
  if (bytes_ > kMaxBytes || (free_.empty() && slots_.size() == kMaxSlots)) return nullptr;
  if (free_.empty()) {
    free_.push_back(slots_.size());
    slots_.push_back({.index = free_.back()});
  }
  Slot& slot = slots_[free_.back()];
  free_.pop_back();
  if (free_.size() >= kLookAhead) Prefetch(free_[free_.size() - kLookAhead]);
  bytes_ += request.bytes();
  slot.request = std::move(request);
  return &slot;
}

void Dispatcher::Prefetch(size_t index) const {
  for (size_t at = 0; at < sizeof(Slot); at += 64)
    __builtin_prefetch(reinterpret_cast<const char*>(&slots_[index]) + at);
  // Or GCC takes this for a function without effects, and drops its calls.
  asm volatile("");
}

void Dispatcher::Enter(Slot& slot, State state) {
  slot.state = state;
  slot.since = surroundings_.now();
  slot.request.ticket = ++last_attempt_ << kSlotBits | slot.index;
}

Dispatcher::Slot* Dispatcher::Find(uint64_t ticket, State state) {
  const size_t index = ticket % kMaxSlots;
  if (index >= slots_.size()) return nullptr;
  Slot& slot = slots_[index];
  return slot.state == state && slot.request.ticket == ticket ? &slot : nullptr;
}

void Dispatcher::Finish(Slot& slot, Result result) {
  if (slot.request.kind == RequestKind::kGet && result.record) {
    const size_t bytes = result.record.encoded().size();
    if (bytes > kLargeValue) hot_keys_.Note(slot.request.position(), bytes, false);
  }
  result.hops = slot.hops;
  if (slot.counts) stats_.Count(slot.request, result, surroundings_.now() - slot.began);
  const Callback done = std::move(slot.done);
  bytes_ -= slot.request.bytes();
  free_.push_back(slot.index);
  searches_ -= slot.search ? 1 : 0;
  slot = Slot{.index = slot.index};
  done(std::move(result));
}

void Dispatcher::Refuse(const Request& request, Outcome outcome, bool counts,
                        const Callback& done) {
  if (counts) stats_.Count(request, {.outcome = outcome}, Duration());
  done({.outcome = outcome});
}

void Dispatcher::Submit(Request request, Callback done) {
  if (closed_) return Refuse(request, Outcome::kUnavailable, true, done);
  Admit(std::move(request), false, std::move(done));
}

void Dispatcher::Admit(Request request, bool from_peer, Callback done) {
  has_work_ = true;
  if (request.kind <= RequestKind::kUpdate) {
    hot_keys_.Note(request.position(), request.bytes(), !from_peer);
    if (hot_keys_.IsHot(request.position()))
      return coalescer_.Submit(std::move(request), from_peer, std::move(done));
  }
  Run(std::move(request), from_peer, !from_peer, std::move(done));
}

void Dispatcher::Run(Request request, bool from_peer, bool counts, Callback done) {
  Slot* slot = Allocate(request);
  if (slot == nullptr) return Refuse(request, Outcome::kOverloaded, counts, done);
  slot->began = surroundings_.now();
  slot->counts = counts;
  slot->done = std::move(done);
  slot->from_peer = from_peer;
  if (slot->request.kind != RequestKind::kGet || !replicator_.Foresee(slot->request.position()))
    return TryHere(*slot);
  Enter(*slot, State::kChecking);
  has_work_ = true;
  checking_slots_.emplace_back(replicator_.round(), slot);
}

void Dispatcher::AfterChecks(std::function<void(Round)> ready) {
  has_work_ = true;
  checking_.emplace_back(replicator_.round(), std::move(ready));
}

void Dispatcher::ReadChecked(Round answered) {
  for (std::array<PositionView, 64> some;;) {
    size_t count = 0;
    for (const auto& [round, slot] : checking_slots_) {
      if (round > answered || count == some.size()) break;
      some[count++] = slot->request.position();
    }
    if (count == 0) return;
    surroundings_.store.Prefetch(std::span(some).first(count));
    for (; count > 0; --count, checking_slots_.pop_front())
      OnChecked(*checking_slots_.front().second, checking_slots_.front().first);
  }
}

void Dispatcher::OnChecked(Slot& slot, Round round) {
  if (surroundings_.now() >= slot.request.deadline) return TryHere(slot);
  Record record = replicator_.Read(slot.request.position(), round);
  if (!record) return TryHere(slot);
  Finish(slot, Result::OfGet(std::move(record)));
}

Record Dispatcher::Read(PositionView position, Round round) {
  Record record = replicator_.Read(position, round);
  if (record) hot_keys_.Note(position, position.size(), true);
  return record;
}

void Dispatcher::CountReads(Time began, size_t found, size_t missing) {
  stats_.Count(RequestStats::Kind::kRead, Outcome::kOk, now() - began, 0, found);
  stats_.Count(RequestStats::Kind::kRead, Outcome::kNotFound, now() - began, 0, missing);
}

void Dispatcher::TryHere(Slot& slot) {
  searches_ -= std::exchange(slot.search, nullptr) ? 1 : 0;
  Enter(slot, State::kLocal);
  replicator_.Submit(slot.request);
}

Dispatcher::Mail Dispatcher::Flush() {
  has_work_ = false;
  const Round answered = replicator_.AnsweredThrough();
  for (; !checking_.empty() && checking_.front().first <= answered; checking_.pop_front())
    checking_.front().second(checking_.front().first);
  if (!checking_slots_.empty()) ReadChecked(answered);
  replicator_.TakeAnswers(answers_);
  for (size_t i = 0; i < answers_.size(); ++i) {
    if (i + kLookAhead < answers_.size()) Prefetch(answers_[i + kLookAhead].ticket % kMaxSlots);
    Answer& answer = answers_[i];
    Slot* slot = Find(answer.ticket, State::kLocal);
    CHORD_CHECK(slot != nullptr);
    if (answer.result.outcome != Outcome::kNotLeader || slot->from_peer) {
      Finish(*slot, std::move(answer.result));
    } else {
      StartSearch(*slot);
    }
  }
  answers_.clear();
  if (coalescer_.Flush()) has_work_ = true;
  for (auto& [to, outgoing] : outgoing_) full_.emplace_back(to, std::move(outgoing.message));
  outgoing_.clear();
  return std::exchange(full_, {});
}

void Dispatcher::StartSearch(Slot& slot) {
  const NodeId self = router_.state().self();
  ++searches_;
  slot.search = std::make_unique<Search>(Search{.tried = {self}});
  // The usual case needs no message to itself.
  const Fragment& fragment = replicator_.fragments().At(slot.request.position());
  if (const Follower* follower = fragment.follower();
      follower != nullptr && follower->leader != NodeId::kNone && follower->leader != self) {
    view_.Expect(follower->leader);
    slot.search->found_view = fragment.view.Names(self);
    slot.search->next.push_back(follower->leader);
    return TryNext(slot);
  }
  peer::ForwardedResult redirect;
  Redirect(slot.request.position(), redirect);
  FollowRedirect(slot, redirect);
}

// Says what this node knows of a key that it doesn't lead.
void Dispatcher::Redirect(PositionView position, peer::ForwardedResult& result) {
  const RoutingState& ring = router_.state();
  const Fragment& fragment = replicator_.fragments().At(position);
  const Follower* follower = fragment.follower();
  result.set_in_view(fragment.view.Names(ring.self()));
  if (follower != nullptr && follower->leader != NodeId::kNone) {
    view_.Expect(follower->leader);
    ring.Describe({.node = follower->leader}, *result.mutable_leader());
    return;
  }
  for (const NodeId voter : fragment.view.voters)
    ring.Describe({.node = voter}, *result.add_others());
  if (ring.caches_whole_ring()) return;
  // An owner that doesn't hold its arc yet sends the request on clockwise.
  const auto own = [&](NodeId node) { return node == ring.self(); };
  if (const auto token = ring.table().Successor(view_.partitioner().IdAt(position), own)) {
    for (const Token& next : ring.table().DistinctFrom(token->id, 3, ring.not_down())) {
      ring.Describe(next, *result.add_others());
    }
  }
}

void Dispatcher::FollowRedirect(Slot& slot, const peer::ForwardedResult& redirect) {
  Search& search = *slot.search;
  const auto note = [&](const v1::TokenHolder& holder) {
    const NodeId node{holder.node_id()};
    if (node != router_.state().self()) {
      router_.liveness().SuggestAddress(node, holder.address(), holder.confirmed());
    }
    return node;
  };
  search.found_view = search.found_view || redirect.in_view();
  // Only the owners' hints are worth following; anyone else's are old, or lead the long way round.
  if (search.located || redirect.in_view()) {
    for (const v1::TokenHolder& other : redirect.others()) search.next.push_back(note(other));
  }
  if (redirect.has_leader()) {
    const NodeId leader = note(redirect.leader());
    auto* const tried = absl::c_find(search.tried, leader);
    // It may have been elected since it was asked.
    if (tried != search.tried.end() && search.repeats++ < kMostRepeats) search.tried.erase(tried);
    search.next.insert(search.next.begin(), leader);
  }
  TryNext(slot);
}

void Dispatcher::TryNext(Slot& slot) {
  if (surroundings_.now() >= slot.request.deadline) {
    return Finish(slot, {.outcome = Outcome::kUnavailable});
  }
  const RoutingState& ring = router_.state();
  Search& search = *slot.search;
  while (true) {
    if (search.next.empty() && !search.located) {
      if (!Locate(slot)) return;
      continue;
    }
    if (search.next.empty()) {
      const auto untried = [&](NodeId node) { return !Contains(search.tried, node); };
      const std::optional<Token> token =
          ring.table().Successor(view_.partitioner().IdAt(slot.request.position()), untried);
      if (!token || (search.found_view && slot.passes < 2)) break;
      search.next.push_back(token->node);
    }
    const NodeId node = search.next.front();
    if (!Contains(search.tried, node)) {
      if (node == ring.self()) break;  // The next pass starts here.
      const Health health = view_.HealthOf(node);
      slot.peer = node;
      if (health == Health::kUnknown) return Enter(slot, State::kProbing);
      search.tried.push_back(node);
      if (health == Health::kUp) return Forward(slot, node);
      view_.Expect(node);
    }
    search.next.erase(search.next.begin());
  }
  Enter(slot, State::kResting);
}

bool Dispatcher::Locate(Slot& slot) {
  slot.search->located = true;
  const Id id = view_.partitioner().IdAt(slot.request.position());
  if (router_.KnowsOwner(id)) {
    const Goal goal = view_.PlacementAt(slot.request.position()).goal;
    if (slot.request.kind == RequestKind::kGetStale && !goal.voters.empty()) {
      const NodeId voter = goal.voters[surroundings_.random.Below(goal.voters.size())];
      if (voter != router_.state().self()) slot.search->next.push_back(voter);
    }
    if (goal.leader != NodeId::kNone) slot.search->next.push_back(goal.leader);
    absl::c_copy(goal.voters, std::back_inserter(slot.search->next));
    return true;
  }
  Enter(slot, State::kLookingUp);
  router_.FindSuccessor(
      id, v1::BEST, slot.request.deadline,
      [this, ticket = slot.request.ticket](const absl::StatusOr<v1::LookupResponse>& found) {
        Slot& waiting = *Find(ticket, State::kLookingUp);
        peer::ForwardedResult owners;
        if (found.ok()) {
          waiting.hops += found->path_size() - 1;
          *owners.add_others() = found->owner();
          owners.mutable_others()->MergeFrom(found->replicas());
        }
        FollowRedirect(waiting, owners);
      });
  return false;
}

peer::Forwarding& Dispatcher::MessageTo(NodeId node, size_t bytes) {
  Outgoing& outgoing = outgoing_[node];
  if (outgoing.bytes > kMessageBytes) {
    full_.emplace_back(node, std::exchange(outgoing.message, {}));
    outgoing.full_bytes += std::exchange(outgoing.bytes, 0);
  }
  outgoing.bytes += bytes;
  return outgoing.message;
}

size_t Dispatcher::Backlog(NodeId node) const {
  const auto outgoing = outgoing_.find(node);
  return surroundings_.environment.Backlog(router_.state().liveness.AddressOf(node)) +
         (outgoing == outgoing_.end() ? 0 : outgoing->second.bytes + outgoing->second.full_bytes);
}

void Dispatcher::Forward(Slot& slot, NodeId to) {
  Enter(slot, State::kForwarded);
  ++slot.hops;
  const Request& request = slot.request;
  peer::ForwardedRequest& forwarded = *MessageTo(to, request.bytes()).add_requests();
  Encode(request, forwarded);
  forwarded.set_ticket(request.ticket);
  forwarded.set_timeout_ms(Millis(LessReturnTrip(request.deadline - surroundings_.now())));
}

void Dispatcher::Receive(NodeId from, const peer::Forwarding& message) {
  std::vector<Request> requests;
  requests.reserve(message.requests_size());
  for (const peer::ForwardedRequest& forwarded : message.requests()) {
    std::optional<Request> request = Decode(forwarded);
    if (!request) continue;
    request->deadline = surroundings_.now() + milliseconds(forwarded.timeout_ms());
    request->ticket = forwarded.ticket();
    requests.push_back(std::move(*request));
  }
  surroundings_.store.PrefetchFor(requests);
  for (const Request& request : requests) OnRequest(from, request);
  for (int i = 0; i < message.results_size(); ++i) {
    const size_t ahead =
        message.results(std::min<int>(i + kLookAhead, message.results_size() - 1)).ticket() %
        kMaxSlots;
    if (ahead < slots_.size()) Prefetch(ahead);
    OnResult(message.results(i));
  }
}

void Dispatcher::OnRequest(NodeId from, const Request& request) {
  if (request.position() >= kUserSpace) ++stats_.from_peers;
  Admit(request, true,
        [this, from, request](Result result) { AnswerPeer(from, request, std::move(result)); });
}

void Dispatcher::AnswerPeer(NodeId peer, const Request& request, Result result) {
  // Requests are small, so only this keeps large answers from burying the link. It asks again.
  if (EncodedBytes(request, result) > kBulkyBytes && !request.writes() &&
      Backlog(peer) > kMostBacklog) {
    result = {.outcome = Outcome::kNotLeader};
  }
  peer::ForwardedResult& answer = *MessageTo(peer, EncodedBytes(request, result)).add_results();
  Encode(request, result, answer);
  answer.set_ticket(request.ticket);
  if (result.outcome == Outcome::kNotLeader) Redirect(request.position(), answer);
}

void Dispatcher::OnResult(const peer::ForwardedResult& forwarded) {
  Slot* slot = Find(forwarded.ticket(), State::kForwarded);
  std::optional<Result> result = Decode(forwarded);
  if (slot == nullptr || !result) return;
  if (result->outcome == Outcome::kNotLeader) return FollowRedirect(*slot, forwarded);
  Finish(*slot, std::move(*result));
}

void Dispatcher::OnPeerLost(Slot& slot) {
  if (slot.request.writes()) return Finish(slot, {.outcome = Outcome::kUnknown});
  TryNext(slot);
}

void Dispatcher::OnHealthChange(NodeId node) {
  if (searches_ == 0) return;
  const bool down = router_.state().HealthOf(node) == Health::kDown;
  // By index, since a callback may add slots.
  for (size_t i = 0, count = slots_.size(); i < count; ++i) {
    Slot& slot = slots_[i];
    if (slot.peer != node) continue;
    if (slot.state == State::kProbing) {
      TryNext(slot);
    } else if (slot.state == State::kForwarded && down) {
      OnPeerLost(slot);
    }
  }
}

void Dispatcher::Tick() {
  hot_keys_.Tick();
  if (idle()) return;
  coalescer_.Tick();
  for (size_t i = 0, count = slots_.size(); searches_ > 0 && i < count; ++i) TickSlot(slots_[i]);
}

void Dispatcher::TickSlot(Slot& slot) {
  const Duration waited = surroundings_.now() - slot.since;
  const bool late = surroundings_.now() >= slot.request.deadline;
  const bool watches = slot.request.kind == RequestKind::kWatch;
  switch (slot.state) {
    case State::kForwarded:
      if (watches && closed_) return Finish(slot, {.outcome = Outcome::kUnavailable});
      if (late ||
          (!slot.request.writes() &&
           waited >= kLostRead * (1 + slot.passes) + (watches ? kLongestWatchWait : Duration()))) {
        return OnPeerLost(slot);
      }
      if (waited >= kSlowAnswer) view_.Expect(slot.peer);
      return;
    case State::kProbing:
      return TryNext(slot);
    case State::kResting:
      if (late || closed_) return Finish(slot, {.outcome = Outcome::kUnavailable});
      if (waited < kFirstRest * (1 << std::min(slot.passes, kMostRestDoublings))) return;
      ++slot.passes;
      return TryHere(slot);
    default:
      return;  // The replicator and the router watch their own deadlines.
  }
}

}  // namespace chord
