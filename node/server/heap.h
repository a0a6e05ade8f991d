// Tuning of tcmalloc. Builds with sanitizers have another allocator, and then these do nothing.
#pragma once

#include "node/ring/basics.h"

namespace chord {

// Records are reached at random, so with small pages nearly every access also misses the TLB.
void PreferHugePages();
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
