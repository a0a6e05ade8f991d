// Tuning of tcmalloc. Builds with sanitizers have another allocator, and then these do nothing.
//
// The heap asks for no huge pages. A virtual machine's host may take 20 ms to back each, so one
// large value could stall a node until its peers take it for down.
#pragma once

#include "node/ring/basics.h"

namespace chord {

void LimitThreadCaches();
// With what the calling thread keeps for its own use.
void ReleaseFreeMemory();

// Releases free memory whenever the process has worked and then gone quiet.
class HeapTrimmer {
 public:
  void Poll(Time now);

 private:
  Time polled_at_;
  // The processor time used until then.
  Duration used_at_poll_{};
  Duration used_at_release_{};
};

}  // namespace chord
