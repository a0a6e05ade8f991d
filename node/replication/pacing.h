#pragma once

#include "node/replication/context.h"
#include "node/replication/slots.h"

namespace chord {

// How fast this node copies arcs to learners. It makes way for clients, and keeps to what the
// operator allows. Voters that are catching up are never held back.
class Pacing {
 public:
  explicit Pacing(Context& context) : context_(context), slots_(1) {}

  // Null if the fragment's next page must wait.
  Ticket Take(const Fragment& fragment) {
    const RingView::HandoverLimits limits = context_.ring.Handover();
    if (limits.paused || (limits.bytes_per_second != 0 && context_.now() < paid_at_))
      return nullptr;
    Pace();
    return slots_.Take(fragment);
  }

  void OnCopied(size_t bytes) {
    context_.handover_bytes += bytes;
    const uint64_t rate = context_.ring.Handover().bytes_per_second;
    // Ticks are what resume a fragment, so time between two of them isn't lost.
    paid_at_ = std::max(paid_at_, context_.now() - context_.options.election_timeout);
    if (rate != 0) paid_at_ += Duration(bytes * 1'000'000 / rate);
  }

  void OnLimitsChanged() {
    const uint64_t rate = context_.ring.Handover().bytes_per_second;
    if (std::exchange(rate_, rate) != rate) paid_at_ = {};
  }
  void WakeWaiting() {
    Pace();
    slots_.WakeWaiting(context_);
  }

 private:
  static constexpr size_t kPagesWhileBusy = 2;

  void Pace() {
    slots_.Pace(context_, rate_ != 0                  ? 1
                          : context_.ServingClients() ? kPagesWhileBusy
                                                      : context_.options.concurrent_syncs);
  }

  Context& context_;
  Slots slots_;
  uint64_t rate_ = 0;
  Time paid_at_;
};

}  // namespace chord
