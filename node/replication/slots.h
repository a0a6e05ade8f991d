#pragma once

#include "node/replication/context.h"

namespace chord {

// Limits how many fragments do one kind of background work at a time.
class Slots {
 public:
  explicit Slots(size_t count) : count_(count) {}

  // The slot is free again once all copies of the ticket are gone. If none is free, this returns
  // null, and the fragment is reviewed when its turn comes.
  Ticket Take(const Fragment& fragment) {
    if (Free() > 0) return ticket_;
    waiting_.insert(fragment.arc.begin);
    return nullptr;
  }
  void set_count(size_t count) { count_ = count; }
  // Sets the count, unless clients crowd the node. Then there is one slot, and after each use it
  // stays free for as long, so that the work takes half of the time on any machine.
  void Pace(const Context& context, size_t count) {
    const Time now = context.now();
    if (ticket_.use_count() > 1) {
      taken_at_ = taken_at_.value_or(now);
    } else if (const std::optional<Time> taken = std::exchange(taken_at_, {})) {
      rests_until_ = now + std::min(now - *taken, kLongestRest);
    }
    count_ = !context.Crowded() ? count : now < rests_until_ ? 0 : 1;
  }
  Ticket TakeRegardless() const { return ticket_; }

  void WakeWaiting(Context& context) {
    for (size_t free = Free(); free > 0 && !waiting_.empty(); --free) {
      context.Touch(context.fragments.At(waiting_.extract(waiting_.begin()).value()));
    }
  }

 private:
  static constexpr Duration kLongestRest = std::chrono::milliseconds(20);

  size_t Free() const { return count_ - std::min<size_t>(ticket_.use_count() - 1, count_); }

  size_t count_;
  Ticket ticket_ = NewTicket();
  PositionSet waiting_;
  std::optional<Time> taken_at_;
  Time rests_until_;
};

}  // namespace chord
