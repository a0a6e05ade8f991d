#include "node/server/heap.h"

#include <gperftools/malloc_extension.h>

#include <ctime>
#include <utility>

namespace chord {

#ifdef __SANITIZE_ADDRESS__

void LimitThreadCaches() {}
void ReleaseFreeMemory() {}

#else

void LimitThreadCaches() {
  MallocExtension::instance()->SetNumericProperty("tcmalloc.max_total_thread_cache_bytes", 8 << 20);
}

void ReleaseFreeMemory() {
  MallocExtension::instance()->MarkThreadTemporarilyIdle();
  MallocExtension::instance()->ReleaseFreeMemory();
}

#endif

void HeapTrimmer::Poll(Time now) {
  constexpr std::chrono::milliseconds kEvery{500};
  constexpr std::chrono::milliseconds kLeastWork{20};
  if (now < polled_at_ + kEvery) return;
  polled_at_ = now;
  const Duration used = std::chrono::duration<int64_t, std::ratio<1, CLOCKS_PER_SEC>>(std::clock());
  const bool quiet = used - std::exchange(used_at_poll_, used) < kLeastWork;
  if (!quiet || used - used_at_release_ < kLeastWork) return;
  used_at_release_ = used;
  ReleaseFreeMemory();
}

}  // namespace chord
