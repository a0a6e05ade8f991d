#include "tools/checker/tally.h"

#include "fmt/core.h"

namespace chord {

void Tally::Gave(int64_t sum, int64_t least) {
  const bool repeat = !sums_.insert(sum).second;
  if (fault_.empty() && (repeat || sum < least))
    fault_ = fmt::format("an increment gave {}, which is a repeat or below {}", sum, least);
}

void Tally::EndsAt(int64_t value) {
  if (fault_.empty() && (value + 1 < Least() || value > acknowledged() + unknown_)) {
    fault_ = fmt::format("the counter is {} after {} increments and {} unknown ones", value,
                         acknowledged(), unknown_);
  }
}

}  // namespace chord
