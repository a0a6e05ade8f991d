#include "node/replication/sync.h"

#include <algorithm>

#include "node/replication/replica.h"

namespace chord {
namespace {

using std::chrono::milliseconds;

constexpr milliseconds kPatience{500};
constexpr milliseconds kPauseAfterRefusal{20};
constexpr int kMostAsksWhileOthersWait = 4;
constexpr size_t kRecordsPerBucket = 8;

// The leader's records, absent ones included, for the keys below `end` in which the member
// differs. Keys that were written since the page was read are left out.
std::vector<Record> Differences(const SyncStep& step, const peer::Comparison& reply,
                                const Position& end) {
  std::vector<Record> differences;
  if (reply.differing_buckets().empty()) return differences;
  std::vector<bool> differs(step.buckets);
  for (const uint32_t bucket : reply.differing_buckets()) differs[bucket % step.buckets] = true;
  const auto note = [&](const Record& own) {
    if (own.position() < end && !step.written.contains(own.position())) differences.push_back(own);
  };

  const int count = std::min(reply.positions_size(), reply.stamps_size());
  int theirs = 0;
  for (const Record& own : step.page->records) {
    if (!differs[BucketOf(own.position(), step.buckets)]) continue;
    for (; theirs < count && reply.positions(theirs) < own.position(); ++theirs) {
      note(Record::Absent(reply.positions(theirs)));
    }
    const bool has_key = theirs < count && reply.positions(theirs) == own.position();
    if (!has_key || Stamp(reply.stamps(theirs)) != own.stamp()) note(own);
    if (has_key) ++theirs;
  }
  for (; theirs < count; ++theirs) note(Record::Absent(reply.positions(theirs)));
  return differences;
}

}  // namespace

void Sync::WakeWaiting() {
  pacing_.WakeWaiting();
  page_slots_.WakeWaiting(context_);
  digest_slots_.WakeWaiting(context_);
}

void Sync::Review(Fragment& fragment) {
  std::optional<SyncStep>& step = fragment.leader()->step;
  if (step && Collect(fragment, *step)) {
    if (step->by_digest) {
      FinishDigests(fragment, *step);
    } else if (!FinishPage(fragment, *step)) {
      return;
    }
    step.reset();
  }
  if (!step) Start(fragment);
}

void Sync::Start(Fragment& fragment) {
  Leader& leader = *fragment.leader();
  if (leader.hand_over || context_.now() < leader.sync_after) return;
  const bool settling = !fragment.AllSettled();

  // A member counts as made equal only if it stored a view that names it first.
  std::vector<const Progress*> targets;
  Ticket copying;
  // Whoever has got furthest goes on, so that one who never answers holds up nobody.
  Position from = settling ? leader.settled_to : fragment.arc.begin;
  for (const Progress& member : leader.members) {
    if (member.equal_to >= fragment.arc.end || member.untracked || member.view == Stamp() ||
        !feed_.HasRoom(member.node)) {
      continue;
    }
    if (member.summarized && !fragment.view.HasVoter(member.node)) {
      if (!copying) copying = pacing_.Take(fragment);
      if (!copying) continue;
    }
    targets.push_back(&member);
    if (!settling) from = std::max(from, member.equal_to);
  }
  const bool by_digest =
      targets.empty() || absl::c_any_of(targets, [](const auto* t) { return !t->summarized; });
  SyncStep step{.copying = std::move(copying),
                .by_digest = by_digest,
                .arc = {by_digest ? fragment.arc.begin : from, fragment.arc.end}};
  for (const Progress* member : targets) {
    if (by_digest || member->equal_to == from ||
        (settling && fragment.view.HasVoter(member->node))) {
      step.replies[member->node];
    }
  }
  const auto takes_part = [&](NodeId n) { return n == context_.self || step.replies.contains(n); };
  if (settling ? !fragment.view.HasQuorum(takes_part) : targets.empty()) return;

  // A waiting scan needs this fragment settled, so it doesn't queue.
  Slots& slots = by_digest ? digest_slots_ : page_slots_;
  step.slot = settling && !fragment.held.empty() ? slots.TakeRegardless() : slots.Take(fragment);
  if (!step.slot) return;
  step.id = ++last_step_;
  ReadOwnCopy(fragment, leader.step.emplace(std::move(step)));
}

Fragment* Sync::Stepping(PositionView position, uint64_t step_id) {
  Fragment& fragment = context_.fragments.At(position);
  const Leader* leader = fragment.leader();
  if (leader == nullptr || !leader->step || leader->step->id != step_id) return nullptr;
  context_.Touch(fragment);
  return &fragment;
}

void Sync::ReadOwnCopy(Fragment& fragment, SyncStep& step) {
  if (step.by_digest) {
    context_.store.Summarize(step.arc,
                             [this, at = step.arc.begin, id = step.id](const Summary& own) {
                               if (Fragment* stepping = Stepping(at, id))
                                 stepping->leader()->step->summary = own;
                             });
    return Ask(fragment, step);
  }
  context_.store.Scan(step.arc, context_.BackgroundPage(),
                      [this, at = step.arc.begin, id = step.id](Page page) {
                        Fragment* stepping = Stepping(at, id);
                        if (stepping == nullptr) return;
                        SyncStep& current = *stepping->leader()->step;
                        current.arc.end = page.end;
                        current.buckets = 1 + page.records.size() / kRecordsPerBucket;
                        current.page = std::move(page);
                        Ask(*stepping, current);
                      });
}

void Sync::Ask(Fragment& fragment, SyncStep& step) {
  step.ask_again_at = context_.now() + kPatience * (1 << std::min(step.asks++, 4));
  const std::vector<uint64_t> digests =
      step.by_digest ? std::vector<uint64_t>() : BucketDigests(*step.page, step.buckets);
  for (const auto& [node, reply] : step.replies) {
    if (reply) continue;
    peer::Compare& compare = *context_.outbox.To(node).add_compares();
    compare.set_step(step.id);
    Encode(step.arc, compare.mutable_arc());
    compare.set_term(fragment.term);
    compare.mutable_buckets()->Add(digests.begin(), digests.end());
  }
}

void Sync::OnComparison(NodeId from, const peer::Comparison& comparison) {
  Fragment* fragment = Stepping(comparison.arc().begin(), comparison.step());
  if (fragment == nullptr) return;
  Leader& leader = *fragment->leader();
  const auto reply = leader.step->replies.find(from);
  if (reply == leader.step->replies.end() || reply->second) return;
  if (comparison.refused()) {
    leader.step->replies.erase(reply);
    leader.Find(from)->announced = Stamp();
    leader.sync_after = context_.now() + kPauseAfterRefusal;
  } else {
    reply->second = comparison;
  }
}

bool Sync::Collect(Fragment& fragment, SyncStep& step) {
  if (!step.summary && !step.page) return false;
  const auto replied = [&](NodeId node) {
    const auto reply = step.replies.find(node);
    return node == context_.self || (reply != step.replies.end() && reply->second);
  };
  const bool overdue = context_.now() >= step.ask_again_at;
  // Until the arc is settled, only another voter could do better.
  const auto waits = [&](const Progress& member) {
    return member.equal_to < fragment.arc.end && !step.replies.contains(member.node) &&
           context_.IsUp(member.node) &&
           (fragment.AllSettled() || fragment.view.HasVoter(member.node));
  };
  const bool in_the_way = overdue && step.asks >= kMostAsksWhileOthersWait &&
                          absl::c_any_of(fragment.leader()->members, waits);
  const bool enough = fragment.AllSettled()
                          ? absl::c_any_of(step.replies, [](const auto& r) { return r.second; })
                          : fragment.view.HasQuorum(replied);
  std::erase_if(step.replies, [&](const auto& reply) {
    if (reply.second || (context_.IsUp(reply.first) && !(overdue && enough) && !in_the_way))
      return false;
    if (in_the_way) fragment.leader()->Find(reply.first)->equal_to = fragment.arc.begin;
    // Or a slow member would send everyone back to digests for ever.
    if (overdue) fragment.leader()->Find(reply.first)->summarized = true;
    return true;
  });
  bool complete = true;
  for (const auto& [node, reply] : step.replies) {
    if (reply) continue;
    complete = false;
    context_.ring.Expect(node);
  }
  if (!complete && overdue) Ask(fragment, step);
  return complete;
}

void Sync::FinishDigests(Fragment& fragment, const SyncStep& step) {
  Leader& leader = *fragment.leader();
  const bool whole = step.summary->end == fragment.arc.end;
  const auto equal = [&](NodeId node) {
    const auto reply = step.replies.find(node);
    return node == context_.self || (whole && reply != step.replies.end() &&
                                     reply->second->arc().end() == fragment.arc.end &&
                                     reply->second->digest() == step.summary->digest);
  };
  if (!fragment.AllSettled() && fragment.view.HasQuorum(equal)) {
    MarkSettled(fragment, fragment.arc.end);
    if (whole && step.summary->tombstones == 0) leader.hunted_to = fragment.arc.end;
  }
  for (const auto& [node, reply] : step.replies) {
    Progress& member = *leader.Find(node);
    member.summarized = true;
    if (fragment.AllSettled() && equal(node)) MarkEqual(member, fragment.arc.end);
  }
}

bool Sync::FinishPage(Fragment& fragment, SyncStep& step) {
  Leader& leader = *fragment.leader();
  if (!step.disputed) {
    for (const auto& [node, reply] : step.replies) {
      step.arc.end = std::min(step.arc.end, reply->arc().end());
    }
  }
  const Position& end = step.arc.end;

  if (leader.settled_to < end) {
    if (!step.disputed) {
      const auto replied = [&](NodeId n) { return n == context_.self || step.replies.contains(n); };
      if (!fragment.view.HasQuorum(replied)) return true;
      step.disputed = SettleDisputed(fragment, step, end);
    }
    std::erase_if(*step.disputed, [&](const Position& p) { return !leader.settling.contains(p); });
    if (!step.disputed->empty()) return false;
    MarkSettled(fragment, end);
  }

  // Repairing may make a member untracked, which takes it out of the step.
  for (const auto& [node, reply] : std::exchange(step.replies, {})) {
    Progress& member = *leader.Find(node);
    if (member.equal_to != step.arc.begin) continue;
    for (const Record& own : Differences(step, *reply, end)) {
      if (!fragment.view.HasVoter(node)) pacing_.OnCopied(own.encoded().size());
      feed_.Repair(fragment, member, own);
    }
    MarkEqual(member, end);
  }
  return true;
}

// A key that a quorum holds exactly as the leader does is settled. The rest take a quorum read.
std::vector<Position> Sync::SettleDisputed(Fragment& fragment, const SyncStep& step,
                                           const Position& end) {
  std::map<Record, NodeList, ByPosition> dissent;
  for (const auto& [node, reply] : step.replies) {
    if (!fragment.view.HasVoter(node)) continue;
    for (const Record& own : Differences(step, *reply, end)) dissent[own].push_back(node);
  }
  std::vector<Position> disputed;
  for (const auto& entry : dissent) {
    const auto agrees = [&](NodeId node) {
      return node == context_.self ||
             (step.replies.contains(node) && !Contains(entry.second, node));
    };
    if (Operations::IsSettled(fragment, entry.first) || fragment.view.HasQuorum(agrees)) continue;
    operations_.Settle(fragment, entry.first);
    disputed.emplace_back(entry.first.position());
  }
  return disputed;
}

void Sync::MarkSettled(Fragment& fragment, const Position& end) {
  Leader& leader = *fragment.leader();
  leader.settled_to = end;
  leader.settled_keys.erase(leader.settled_keys.begin(), leader.settled_keys.lower_bound(end));
  operations_.EndSettlingBelow(fragment, end);
  if (fragment.AllSettled()) leader.barrier = leader.poll_round = context_.round;
  context_.Touch(fragment);
}

// Keys that the comparison passed over are on their way, so only a later round proves them there.
void Sync::MarkEqual(Progress& member, const Position& end) {
  member.equal_to = end;
  member.repaired = context_.round;
}

}  // namespace chord
