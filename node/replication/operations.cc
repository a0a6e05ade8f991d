#include "node/replication/operations.h"

#include "node/replication/release.h"

namespace chord {
namespace {

constexpr std::chrono::milliseconds kAskAgainAfter{200};

}  // namespace

bool Operations::MustWait(Fragment& fragment, const Request& request) {
  if (const Follower* follower = fragment.follower()) {
    return follower->leader == NodeId::kNone && fragment.view.HasVoter(context_.self) &&
           follower->failures == 0;
  }
  const Leader* leader = fragment.leader();
  if (leader == nullptr) return true;
  if (!leader->serves()) return true;
  if (request.has_ttl() && context_.ring.WallTime().earliest == 0) return true;
  if (request.spans_keys() && request.position() >= leader->settled_to) return true;
  return (request.writes() || request.kind == RequestKind::kClear) && !HasRoom(fragment);
}

bool Operations::HasRoom(const Fragment& fragment) {
  const auto has_room = [this](NodeId node) { return feed_.HasRoom(node); };
  return has_room(context_.self) && fragment.view.HasQuorum(has_room);
}

void Operations::Execute(Request request, Record current) {
  Fragment& fragment = context_.fragments.At(request.position());
  if (context_.now() >= request.deadline) return context_.Bounce(request);
  if (request.kind == RequestKind::kGetStale && fragment.view.HasVoter(context_.self)) {
    return ReadStale(std::move(request), std::move(current));
  }
  if (MustWait(fragment, request)) {
    if (fragment.leader() != nullptr) fragment.leader()->calm = false;
    return context_.Hold(fragment, std::move(request));
  }
  if (fragment.leader() == nullptr) return context_.Bounce(request);
  context_.Watch(fragment);

  if (request.kind == RequestKind::kPut) {
    Record record = request.subject.Stamped(
        Context::NextStamp(fragment),
        request.ttl_ms == 0 ? kNever : context_.ring.WallTime().latest + request.ttl_ms);
    return Write(fragment, std::move(request), {.record = std::move(record)});
  }
  if (request.spans_keys()) return Scan(fragment, request);
  if (!current) current = context_.store.Peek(request.position());
  if (!current) {
    return context_.store.Load(request.position(),
                               [this, request](const Record& loaded) { Execute(request, loaded); });
  }
  if (IsSettled(fragment, current)) return Decide(fragment, std::move(request), std::move(current));
  Settle(fragment, current).requests.push_back(std::move(request));
  FinishSettling(fragment, current.position());
}

// A voter may lack a key that exists, so only the leader can say that one doesn't.
void Operations::ReadStale(Request request, Record current) {
  if (!current) current = context_.store.Peek(request.position());
  if (!current) {
    return context_.store.Load(request.position(),
                               [this, request](const Record& loaded) { Execute(request, loaded); });
  }
  if (current.live() && current.expires_at() >= context_.ring.WallTime().latest) {
    return context_.Reply(request, {.record = std::move(current)});
  }
  request.kind = RequestKind::kGet;
  Execute(std::move(request), std::move(current));
}

void Operations::Decide(Fragment& fragment, Request request, Record current) {
  // Once one client has been told that it expired, no leader with a slower clock may revive it.
  if (current.expires_at() != kNever) {
    const RingTime now = context_.ring.WallTime();
    if (now.AwaitsPeersFor(current.expires_at()))
      return context_.Hold(fragment, std::move(request));
    if (current.expires_at() < now.earliest) {
      context_.Count(Event::kKeyExpired);
      current = Erase(fragment, request.position());
    }
  }
  if (request.kind == RequestKind::kUpdate) {
    return Update(fragment, std::move(request), std::move(current));
  }
  if (request.kind == RequestKind::kWatch) {
    return Watch(fragment, std::move(request), std::move(current));
  }
  Read(fragment, std::move(request), Result::OfGet(std::move(current)));
}

void Operations::Update(Fragment& fragment, Request request, Record current) {
  Leader& leader = *fragment.leader();
  const std::optional<Guard>& guard = request.update->guard;
  Result result{.outcome = Outcome::kConditionFailed, .as_of = Stamp(fragment.term, leader.seq)};
  if (!guard || guard->Holds(current, leader.purged_at)) {
    Effect effect = Apply(*request.update, current, context_.ring.WallTime(),
                          Stamp(fragment.term, leader.seq + 1));
    result.outcome = effect.outcome;
    result.steps = std::move(effect.steps);
    if (effect.record) {
      for (const Record& earlier : effect.earlier) {
        Context::NextStamp(fragment);
        context_.watches.Note(earlier);
      }
      Context::NextStamp(fragment);
      result.record = std::move(effect.record);
      return Write(fragment, std::move(request), std::move(result));
    }
  }
  result.record = std::move(current);
  Read(fragment, std::move(request), std::move(result));
}

void Operations::Watch(Fragment& fragment, Request request, Record current) {
  const Duration to_expiry = std::chrono::milliseconds(std::min(
      current.expires_at() - context_.ring.WallTime().earliest, Millis(kLongestWatchWait)));
  if (context_.watches.Park(request, current, context_.now(), to_expiry)) return;
  Read(fragment, std::move(request), {.record = std::move(current)});
}

void Operations::Write(Fragment& fragment, Request request, Result result) {
  InFlight& key = Replicate(fragment, result.record);
  key.waiters.push_back({.request = std::move(request), .result = std::move(result)});
}

Record Operations::Erase(Fragment& fragment, PositionView position) {
  const Stamp stamp = Context::NextStamp(fragment);
  Record tombstone(Record::Kind::kTombstone, position, {}, stamp, stamp);
  Replicate(fragment, tombstone);
  return tombstone;
}

InFlight& Operations::Replicate(Fragment& fragment, const Record& record) {
  Leader& leader = *fragment.leader();
  // A write cancels settling: a late copy must not replace it.
  if (!leader.settling.empty()) EndSettling(fragment, record.position());
  if (!context_.watches.empty()) context_.watches.Note(record);
  if (record.live()) {
    leader.first_expiry = std::min(leader.first_expiry, record.expires_at());
    if (!leader.tombstones.empty()) leader.tombstones.erase(record.position());
  } else if (leader.tombstones.size() < context_.options.listed_tombstones) {
    leader.tombstones.insert_or_assign(Position(record.position()),
                                       Tombstone{record.stamp(), context_.round});
  } else {
    leader.tombstones.erase(record.position());
    leader.hunted_to = fragment.arc.begin;
    leader.hunting.reset();
    if (leader.step && leader.step->by_digest) leader.step.reset();
  }
  InFlight& key = leader.in_flight[record];
  key.latest = record.stamp();
  feed_.Publish(fragment, record, &key);
  return key;
}

Round Operations::AskToConfirm(Fragment& fragment) {
  context_.WantClaims(fragment);
  return fragment.leader()->read_round = context_.round;
}

void Operations::Read(Fragment& fragment, Request request, Result result) {
  Leader& leader = *fragment.leader();
  const auto key = leader.in_flight.find(result.record);
  Pending read{std::move(request), std::move(result), AskToConfirm(fragment)};
  if (key == leader.in_flight.end()) {
    leader.reads.push_back(std::move(read));
  } else {
    key->second.waiters.push_back(std::move(read));
  }
}

// A page comes only from settled keys, since other voters may hold ones that the leader lacks.
void Operations::Scan(Fragment& fragment, const Request& request) {
  const Arc arc{Position(request.position()),
                Position(std::min<PositionView>(fragment.leader()->settled_to, request.end()))};
  const auto resume = [this, request, term = fragment.term](Page page, uint64_t count) {
    Fragment* led = context_.Led(request.position(), term);
    if (led == nullptr || led->arc.end < page.end) return Submit(request);
    context_.Watch(*led);
    const RingTime now = context_.ring.WallTime();
    for (Record& record : page.records) {
      if (now.AwaitsPeersFor(record.expires_at())) return context_.Hold(*led, request);
      if (record.live() &&
          (request.kind == RequestKind::kClear || record.expires_at() < now.earliest)) {
        record = Erase(*led, record.position());
      }
    }
    led->leader()->scans.push_back({request, std::move(page), count, AskToConfirm(*led)});
  };
  if (request.kind == RequestKind::kCount) {
    context_.store.Summarize(arc, [resume](const Summary& s) { resume({.end = s.end}, s.live); });
  } else {
    context_.store.Scan(arc, {.records = request.limit, .bytes = kScanPageBytes},
                        [resume](Page page) { resume(std::move(page), 0); });
  }
}

bool Operations::IsSettled(const Fragment& fragment, const Record& own) {
  const Leader& leader = *fragment.leader();
  return own.position() < leader.settled_to || own.stamp().term() == fragment.term ||
         leader.settled_keys.contains(own.position());
}

Settling& Operations::Settle(Fragment& fragment, const Record& own) {
  const auto [entry, is_new] = fragment.leader()->settling.try_emplace(Position(own.position()));
  if (is_new) {
    entry->second.own = own;
    entry->second.copies.emplace_back(context_.self, own);
    AskForCopies(fragment, entry->second);
  }
  return entry->second;
}

void Operations::AskForCopies(Fragment& fragment, Settling& settling) {
  // Each answer may be a large value, so it must not ask faster than they can come.
  settling.ask_again_at = context_.now() + kAskAgainAfter * (1 << std::min(settling.asks++, 4));
  for (const NodeId voter : fragment.view.voters) {
    const auto is_its = [voter](const auto& copy) { return copy.first == voter; };
    if (absl::c_any_of(settling.copies, is_its) || !context_.IsUp(voter)) continue;
    context_.ring.Expect(voter);
    peer::Fetch& fetch = *context_.outbox.To(voter).add_fetches();
    fetch.set_position(settling.own.position().data(), settling.own.position().size());
    fetch.set_term(fragment.term);
  }
}

void Operations::OnFetched(NodeId from, const peer::Fetched& fetched) {
  const std::optional<Record> copy = Record::Parse(fetched.record());
  Fragment* fragment = copy ? context_.Led(copy->position(), fetched.term()) : nullptr;
  if (fragment == nullptr) return;
  const auto settling = fragment->leader()->settling.find(copy->position());
  if (settling == fragment->leader()->settling.end()) return;
  settling->second.copies.emplace_back(from, *copy);
  FinishSettling(*fragment, copy->position());
}

void Operations::FinishSettling(Fragment& fragment, PositionView position) {
  Leader& leader = *fragment.leader();
  const Settling& settling = leader.settling.find(position)->second;
  const auto quorum_has = [&](auto wanted) {
    return fragment.view.HasQuorum([&](NodeId voter) {
      return absl::c_any_of(settling.copies, [&](const auto& copy) {
        return copy.first == voter && wanted(copy.second);
      });
    });
  };
  if (!quorum_has([](const Record&) { return true; })) return;

  const Record highest = absl::c_max_element(settling.copies, [](const auto& a, const auto& b) {
                           return a.second.stamp() < b.second.stamp();
                         })->second;
  if (highest.stamp() == settling.own.stamp() &&
      quorum_has([&](const Record& copy) { return copy.stamp() == highest.stamp(); })) {
    context_.Count(Event::kKeySettled);
    leader.settled_keys.emplace(position);
    return EndSettling(fragment, position);
  }
  context_.Count(Event::kKeyRestamped);
  // Under its old stamp, a minority's record could still lose to a rival from a term in between.
  Replicate(fragment,
            Record(highest.kind(), position, highest.value(), Context::NextStamp(fragment),
                   highest.revision(), highest.expires_at()));
}

void Operations::EndSettling(Fragment& fragment, PositionView position) {
  auto& settling = fragment.leader()->settling;
  const auto ended = settling.find(position);
  if (ended == settling.end()) return;
  for (Request& request : ended->second.requests) context_.Hold(fragment, std::move(request));
  settling.erase(ended);
  context_.Touch(fragment);
}

void Operations::EndSettlingBelow(Fragment& fragment, const Position& end) {
  const auto& settling = fragment.leader()->settling;
  while (!settling.empty() && settling.begin()->first < end) {
    EndSettling(fragment, settling.begin()->first);
  }
}

void Operations::Review(Fragment& fragment) {
  if (!fragment.held.empty()) {
    for (Held& held : std::exchange(fragment.held, {})) {
      if (!MustWait(fragment, held.request)) {
        Submit(std::move(held.request));
      } else if (context_.now() >= held.until) {
        context_.Bounce(held.request);
      } else {
        fragment.held.push_back(std::move(held));
      }
    }
  }
  if (fragment.leader() != nullptr) ReleaseReads(context_, fragment);
}

void Operations::EndLateRequests(Fragment& fragment) {
  Leader& leader = *fragment.leader();
  const Round overdue = std::exchange(leader.read_round_at_tick, leader.read_round);
  if (!fragment.Confirmed(context_.self, overdue))
    leader.poll_round = std::max(leader.poll_round, overdue);

  const auto abandon_if_late = [&](const Pending& pending) {
    if (context_.now() < pending.request.deadline) return false;
    context_.Abandon(pending);
    return true;
  };
  const auto bounce_if_late = [&](const Request& request) {
    if (context_.now() < request.deadline) return false;
    context_.Bounce(request);
    return true;
  };
  for (auto& [record, key] : leader.in_flight) {
    key.waiters.erase(std::remove_if(key.waiters.begin(), key.waiters.end(), abandon_if_late),
                      key.waiters.end());
  }
  // A leader that is cut off gives its reads back, so that they can find its successor.
  std::erase_if(leader.reads, [&](const Pending& read) {
    if (leader.quorum_up) return abandon_if_late(read);
    context_.Abandon(read);
    return true;
  });
  std::erase_if(leader.scans,
                [&](const PendingScan& scan) { return bounce_if_late(scan.request); });
  for (auto& [position, settling] : leader.settling) {
    std::erase_if(settling.requests, bounce_if_late);
    if (context_.now() >= settling.ask_again_at) AskForCopies(fragment, settling);
  }
}

bool Operations::HasRequests(const Fragment& fragment) {
  const Leader& leader = *fragment.leader();
  return !leader.in_flight.empty() || !leader.reads.empty() || !leader.scans.empty() ||
         !leader.settling.empty();
}

}  // namespace chord
