#pragma once

#include <cstdint>
#include <set>
#include <string>

namespace chord {

// Checks a counter that starts at 0 and that clients add 1 to: no sum may be given twice or go
// back, and no increment may be lost or applied twice.
class Tally {
 public:
  // The least sum that an increment can give if it starts now.
  int64_t Least() const { return sums_.empty() ? 1 : *sums_.rbegin() + 1; }

  // `least` is what Least gave when the increment started.
  void Gave(int64_t sum, int64_t least);
  void Unknown(int64_t increments) { unknown_ += increments; }
  // The counter's value once all increments have ended.
  void EndsAt(int64_t value);

  int64_t acknowledged() const { return std::ssize(sums_); }
  // The first thing that went wrong, if any.
  const std::string& fault() const { return fault_; }

 private:
  std::set<int64_t> sums_;
  int64_t unknown_ = 0;
  std::string fault_;
};

}  // namespace chord
