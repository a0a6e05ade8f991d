#include "node/server/heap.h"

#include <ctime>
#include <utility>

void chord::HeapTrimmer::Poll(Time now) {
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

#ifdef __SANITIZE_ADDRESS__

void chord::PreferHugePages() {}
void chord::ReleaseFreeMemory() {}

#else

#include <gperftools/malloc_extension.h>
#include <sys/mman.h>

#include <algorithm>

namespace chord {
namespace {

constexpr size_t kHugePageBytes = 2 << 20;
// A small heap would only be made larger.
constexpr size_t kSmallHeapBytes = 32 << 20;

// tcmalloc calls it under its own lock.
class HugePageAllocator final : public SysAllocator {
 public:
  explicit HugePageAllocator(SysAllocator* system) : system_(system) {}

  void* Alloc(size_t size, size_t* actual_size, size_t alignment) override {
    taken_ += size;
    if (taken_ < kSmallHeapBytes || actual_size == nullptr)
      return system_->Alloc(size, actual_size, alignment);
    void* memory = system_->Alloc(size, actual_size, std::max(alignment, kHugePageBytes));
    if (memory != nullptr) madvise(memory, *actual_size, MADV_HUGEPAGE);
    return memory;
  }

 private:
  SysAllocator* system_;
  size_t taken_ = 0;
};

}  // namespace

void PreferHugePages() {
  static HugePageAllocator allocator(MallocExtension::instance()->GetSystemAllocator());
  MallocExtension::instance()->SetSystemAllocator(&allocator);
  MallocExtension::instance()->SetNumericProperty("tcmalloc.max_total_thread_cache_bytes", 8 << 20);
}

void ReleaseFreeMemory() {
  MallocExtension::instance()->MarkThreadTemporarilyIdle();
  MallocExtension::instance()->ReleaseFreeMemory();
}

}  // namespace chord

#endif
