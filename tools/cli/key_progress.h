#pragma once

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <optional>
#include <string_view>

#include "fmt/core.h"
#include "tools/cli/progress_line.h"

namespace chord {

// Counts keys on a terminal, and erases the count at the end. Elsewhere it prints nothing.
class KeyProgress {
 public:
  // `verb` must outlive it. A `total` of 0 is not known.
  explicit KeyProgress(std::string_view verb, uint64_t total = 0) : verb_(verb), total_(total) {
    if (isatty(STDERR_FILENO) != 0) line_.emplace();
  }

  void Count(size_t bytes) {
    constexpr std::chrono::milliseconds kShowEvery{100};
    if (!line_) return;
    ++keys_;
    bytes_ += bytes;
    const auto now = std::chrono::steady_clock::now();
    if (now < show_at_) return;
    show_at_ = now + kShowEvery;
    const std::string share =
        total_ == 0 ? ""
                    : fmt::format(" of {} ({}%)", total_, 100 * keys_ / std::max(total_, keys_));
    line_->Show(fmt::format("{}: key {}{}, {} MiB", verb_, keys_, share, bytes_ >> 20));
  }

 private:
  const std::string_view verb_;
  const uint64_t total_;
  std::optional<ProgressLine> line_;
  uint64_t keys_ = 0;
  uint64_t bytes_ = 0;
  std::chrono::steady_clock::time_point show_at_;
};

}  // namespace chord
