#include "node/replication/cleanup.h"

#include <algorithm>

namespace chord {

bool Cleanup::Purge(Fragment& fragment) {
  Leader& leader = *fragment.leader();
  if (!fragment.AllSettled()) return false;
  if (leader.hunted_to < fragment.arc.end) HuntTombstones(fragment);
  if (leader.tombstones.empty()) return leader.hunted_to >= fragment.arc.end;

  const bool crowded = 2 * leader.tombstones.size() > context_.options.listed_tombstones;
  if ((context_.now() < leader.purge_after && !crowded) || leader.hand_over ||
      !fragment.ViewOnQuorum() || !feed_.HasRoom(context_.self)) {
    return false;
  }
  Round held_by_all = context_.round;
  for (const Progress& member : leader.members) {
    if (!fragment.Holds(member, leader.barrier)) return false;
    held_by_all = std::min(held_by_all, member.confirmed);
  }
  absl::erase_if(leader.tombstones, [&](const auto& tombstone) {
    if (tombstone.second.seen > held_by_all) return false;
    context_.Count(Event::kTombstonePurged);
    leader.purged_at = std::max(leader.purged_at, tombstone.second.stamp);
    feed_.Publish(fragment, Record::Absent(tombstone.first));
    return true;
  });
  if (held_by_all >= leader.poll_round) leader.poll_round = context_.round;
  leader.purge_after = context_.now() + context_.options.purge_every;
  return false;
}

void Cleanup::HuntTombstones(Fragment& fragment) {
  Leader& leader = *fragment.leader();
  if (!leader.hunting.expired() ||
      2 * leader.tombstones.size() > context_.options.listed_tombstones) {
    return;
  }
  const Ticket slot = slots_.Take(fragment);
  if (!slot) return;
  const Ticket ticket = NewTicket();
  leader.hunting = ticket;
  const Arc arc{leader.hunted_to, fragment.arc.end};
  context_.store.Scan(arc, context_.BackgroundPage(),
                      [this, ticket, slot, at = arc.begin](const Page& page) {
                        Fragment& hunted = context_.fragments.At(at);
                        Leader* state = hunted.leader();
                        if (state == nullptr || state->hunting.lock() != ticket) return;
                        for (const Record& record : page.records) {
                          if (record.live()) continue;
                          context_.Count(Event::kTombstoneHunted);
                          state->tombstones.try_emplace(Position(record.position()),
                                                        Tombstone{record.stamp(), context_.round});
                        }
                        state->hunted_to = page.end;
                        context_.Touch(hunted);
                      });
}

bool Cleanup::NeedsSweep(const Fragment& fragment) const {
  const Follower* follower = fragment.follower();
  return follower != nullptr && !fragment.view.voters.empty() &&
         !fragment.view.Names(context_.self) && follower->swept_to < fragment.arc.end;
}

bool Cleanup::Sweep(Fragment& fragment) {
  if (!NeedsSweep(fragment)) return true;
  Follower& follower = *fragment.follower();
  const Ticket slot = follower.sweeping.expired() ? slots_.Take(fragment) : nullptr;
  if (!slot) return false;
  // Any change of role discards the ticket, so a node that is added again keeps what it is sent.
  const Ticket ticket = NewTicket();
  follower.sweeping = ticket;
  const Arc arc{std::max(follower.swept_to, fragment.arc.begin), fragment.arc.end};
  context_.store.Scan(arc, context_.BackgroundPage(),
                      [this, ticket, slot, at = arc.begin](const Page& page) {
                        Fragment& swept = context_.fragments.At(at);
                        Follower* state = swept.follower();
                        if (state == nullptr || state->sweeping.lock() != ticket) return;
                        context_.store.PrefetchFor(page.records);
                        for (const Record& record : page.records) {
                          context_.Put(Record::Absent(record.position()));
                        }
                        state->swept_to = page.end;
                        context_.Touch(swept);
                      });
  return false;
}

void Cleanup::MergeFollowers(Fragment& fragment) {
  Fragment* lower = context_.fragments.Previous(fragment);
  if (lower != nullptr && MergePair(*lower, fragment)) return;
  if (Fragment* upper = context_.fragments.Next(fragment)) MergePair(fragment, *upper);
}

bool Cleanup::MergePair(Fragment& lower, Fragment& upper) {
  if (lower.follower() == nullptr || upper.follower() == nullptr || lower.view != upper.view ||
      lower.follower()->leader != upper.follower()->leader || NeedsSweep(lower) ||
      NeedsSweep(upper)) {
    return false;
  }
  if (lower.term != upper.term) {
    // Raising a term is always safe, and without a view it disturbs nobody.
    if (!lower.view.voters.empty()) return false;
    lower.term = upper.term = std::max(lower.term, upper.term);
    ++context_.standing;
    context_.Save(lower);
  }
  lower.follower()->swept_to = upper.arc.end;
  context_.AbsorbNext(lower, upper);
  return true;
}

// A dropped view only serves to pass on with a promise. A node that has forgotten it refuses to
// promise, which is safe, and costs nothing since it is no voter in any view that could still win.
void Cleanup::ForgetOldViews() {
  if (context_.fragments.size() <= context_.options.dropped_fragments) return;
  std::vector<Fragment*> dropped;
  for (size_t i = 0; i < context_.fragments.size(); ++i) {
    Fragment& fragment = context_.fragments[i];
    if (fragment.follower() != nullptr && !fragment.view.voters.empty() &&
        !fragment.view.Names(context_.self) && !NeedsSweep(fragment)) {
      dropped.push_back(&fragment);
    }
  }
  if (dropped.size() <= context_.options.dropped_fragments) return;
  for (Fragment* fragment : dropped) {
    context_.Count(Event::kViewForgotten);
    fragment->view = View();
    context_.Save(*fragment);
    context_.Touch(*fragment);
  }
}

}  // namespace chord
