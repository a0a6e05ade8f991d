// Tuning of tcmalloc. Builds with sanitizers have another allocator, and then these do nothing.
#pragma once

namespace chord {

// Records are reached at random, so with small pages nearly every access also misses the TLB.
void PreferHugePages();
void ReleaseFreeMemory();

}  // namespace chord
