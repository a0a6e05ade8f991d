#pragma once

#include <string_view>

#include "node/ring/basics.h"
#include "spdlog/spdlog.h"

namespace chord {

// Logs refused connections of one kind, but so rarely that no caller can fill the log.
class Complaints {
 public:
  Complaints(const Clock& clock, std::string_view what) : clock_(clock), what_(what) {}

  void Add(std::string_view address, std::string_view why) {
    constexpr std::chrono::seconds kGap{10};
    if (clock_.now < next_) return;
    next_ = clock_.now + kGap;
    spdlog::warn("{} {}: {}", what_, address, why);
  }

 private:
  const Clock& clock_;
  const std::string_view what_;
  Time next_;
};

}  // namespace chord
