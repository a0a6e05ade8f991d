#include "node/replication/reaper.h"

namespace chord {
namespace {

constexpr std::chrono::milliseconds kTickEvery{100};
constexpr Duration kRestPerRecord{10};
constexpr size_t kPassesAtOnce = 32;

}  // namespace

void Reaper::Tick() {
  if (context_.now() < std::max(next_tick_, rested_at_)) return;
  next_tick_ = context_.now() + kTickEvery;
  const UnixMs now = context_.ring.WallTime().earliest;
  // In turn, so that no fragment starves the others.
  size_t passes = 0;
  for (size_t seen = 0; seen < context_.fragments.size() && passes < kPassesAtOnce; ++seen) {
    Fragment& fragment = context_.fragments[next_fragment_++ % context_.fragments.size()];
    Leader* leader = fragment.leader();
    if (leader == nullptr || !fragment.AllSettled()) continue;
    if (!leader->reaping && leader->first_expiry < now) {
      const bool unknown = std::exchange(leader->first_expiry, kNever) == 0;
      leader->reaping = {fragment.arc.begin, unknown ? fragment.arc.begin : fragment.arc.end};
      context_.Touch(fragment);
    }
    passes += leader->reaping ? 1 : 0;
  }
}

bool Reaper::Review(Fragment& fragment) {
  Leader& leader = *fragment.leader();
  if (leader.reaping && leader.reaping->reached >= fragment.arc.end) leader.reaping.reset();
  if (!leader.reaping) return true;
  Reaping& pass = *leader.reaping;
  if (!pass.reading.expired() || leader.hand_over || !operations_.HasRoom(fragment)) return false;
  const Ticket slot = slots_.Take(fragment);
  if (!slot) return false;
  const Ticket ticket = NewTicket();
  pass.reading = ticket;
  // Null if the pass has ended meanwhile.
  const auto resume = [this, slot, ticket, at = pass.reached]() -> Fragment* {
    Fragment& reaped = context_.fragments.At(at);
    const Leader* state = reaped.leader();
    if (state == nullptr || !state->reaping || state->reaping->reading.lock() != ticket) {
      return nullptr;
    }
    context_.Touch(reaped);
    return &reaped;
  };
  if (pass.reached < pass.due_to) {
    context_.store.Scan({pass.reached, pass.due_to}, context_.options.sync_page,
                        [this, resume](const Page& page) {
                          if (Fragment* reaped = resume()) OnPage(*reaped, page);
                        });
  } else {
    context_.store.Summarize({pass.reached, fragment.arc.end},
                             [this, resume](const Summary& summary) {
                               if (Fragment* reaped = resume())
                                 OnSummary(*reaped->leader(), summary);
                             });
  }
  return false;
}

// A new leader has the summaries at hand from its sync, and most spare it from reading anything.
void Reaper::OnSummary(Leader& leader, const Summary& summary) {
  if (summary.first_expiry < context_.ring.WallTime().earliest) {
    leader.reaping->due_to = summary.end;
  } else {
    leader.reaping->reached = summary.end;
    leader.first_expiry = std::min(leader.first_expiry, summary.first_expiry);
  }
}

void Reaper::OnPage(Fragment& fragment, const Page& page) {
  Leader& leader = *fragment.leader();
  const UnixMs now = context_.ring.WallTime().earliest;
  rested_at_ = std::max(rested_at_, context_.now());
  for (const Record& record : page.records) {
    if (record.expires_at() < now) {
      context_.Count(Event::kKeyReaped);
      operations_.Erase(fragment, record.position());
    } else {
      leader.first_expiry = std::min(leader.first_expiry, record.expires_at());
      rested_at_ += kRestPerRecord * (1 + record.value().size() / 1024);
    }
  }
  leader.reaping->reached = page.end;
}

}  // namespace chord
