#pragma once

#include <unistd.h>

#include <chrono>
#include <iostream>
#include <string>

namespace chord {

// On a terminal it keeps one line up to date. Elsewhere it adds one every few seconds.
class ProgressLine {
 public:
  ~ProgressLine() {
    if (on_terminal_) std::cerr << "\r\033[K";
  }

  void Show(const std::string& text) {
    const auto now = std::chrono::steady_clock::now();
    if (on_terminal_) {
      std::cerr << "\r\033[K" << text;
    } else if (now - shown_at_ >= std::chrono::seconds(2)) {
      shown_at_ = now;
      std::cerr << text << '\n';
    }
  }

 private:
  const bool on_terminal_ = isatty(STDERR_FILENO) != 0;
  std::chrono::steady_clock::time_point shown_at_ = std::chrono::steady_clock::now();
};

}  // namespace chord
