#pragma once

#include "node/replication/context.h"
#include "node/replication/operations.h"
#include "node/replication/slots.h"

namespace chord {

// Deletes the keys that expire without being read.
//
// A leader knows only its fragment's first deadline, so that keys with deadlines cost no memory.
// Once that passes, it reads through the fragment. The records that it reads in vain are rationed,
// which bounds the cost when deadlines are spread thin.
class Reaper {
 public:
  Reaper(Context& context, Operations& operations) : context_(context), operations_(operations) {}

  // Starts the passes that are due.
  void Tick();
  // Goes on with the fragment's pass. Returns whether it has none.
  bool Review(Fragment& fragment);

  void WakeWaiting() { slots_.WakeWaiting(context_); }

 private:
  void OnSummary(Leader& leader, const Summary& summary);
  void OnPage(Fragment& fragment, const Page& page);

  Context& context_;
  Operations& operations_;
  Slots slots_{2};
  Time next_tick_;
  Time rested_at_;
  size_t next_fragment_ = 0;
};

}  // namespace chord
