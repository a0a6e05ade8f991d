#pragma once

#include <cstdint>

namespace chord {

// A point on the Chord ring. A token is an id that a node holds.
using Id = uint64_t;

// Arithmetic modulo 2^bits.
class IdSpace {
 public:
  static constexpr int kMinBits = 3;
  static constexpr int kMaxBits = 64;

  explicit IdSpace(int bits) : bits_(bits), max_(~Id{0} >> (kMaxBits - bits)) {}

  int bits() const { return bits_; }
  Id max() const { return max_; }

  Id Add(Id id, uint64_t distance) const { return (id + distance) & max_; }
  Id FingerStart(Id token, int bit) const { return Add(token, uint64_t{1} << bit); }

  // Clockwise.
  uint64_t Distance(Id from, Id to) const { return (to - from) & max_; }

  // The paper's id ∈ (from, to]. Equal ends mean the whole ring.
  bool InOpenClosed(Id id, Id from, Id to) const {
    return Distance(from + 1, id) <= Distance(from + 1, to);
  }

  // The paper's id ∈ (from, to).
  bool InOpen(Id id, Id from, Id to) const { return id != to && InOpenClosed(id, from, to); }

 private:
  int bits_;
  Id max_;
};

}  // namespace chord
