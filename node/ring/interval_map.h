#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "node/ring/basics.h"
#include "node/ring/position.h"

namespace chord {

// Divides an arc into adjacent entries. A reference to an entry holds until it is merged away.
//
// T has a member `Arc arc`, which only the map changes, and `T SplitOff(PositionView at)`, which
// returns the state of the positions from `at` on.
template <typename T>
class IntervalMap {
 public:
  explicit IntervalMap(T whole) : span_(whole.arc) { Insert(0, std::move(whole)); }

  size_t size() const { return entries_.size(); }
  T& operator[](size_t index) { return *entries_[index]; }
  const T& operator[](size_t index) const { return *entries_[index]; }

  T& At(PositionView position) { return *entries_[IndexOf(position)]; }
  const T& At(PositionView position) const { return *entries_[IndexOf(position)]; }

  // The neighbours of an entry; null at the ends.
  T* Next(const T& entry) { return entry.arc.end == span_.end ? nullptr : &At(entry.arc.end); }
  T* Previous(const T& entry) {
    const size_t index = IndexOf(entry.arc.begin);
    return index == 0 ? nullptr : entries_[index - 1].get();
  }

  // `arc`, cut wherever an entry ends.
  std::vector<Arc> Pieces(const Arc& arc) const {
    std::vector<Arc> pieces;
    const Arc inside = arc.Intersect(span_);
    if (inside.empty()) return pieces;
    for (size_t i = IndexOf(inside.begin); i < size() && entries_[i]->arc.begin < inside.end; ++i) {
      pieces.push_back(entries_[i]->arc.Intersect(inside));
    }
    return pieces;
  }

  // Cuts an entry at a position strictly inside it, and returns the upper part.
  T& Split(T& entry, PositionView at) {
    CHORD_CHECK(entry.arc.begin < at && at < entry.arc.end);
    Arc upper_arc{Position(at), entry.arc.end};
    T upper = entry.SplitOff(upper_arc.begin);
    entry.arc.end = upper_arc.begin;
    upper.arc = std::move(upper_arc);
    return Insert(IndexOf(entry.arc.begin) + 1, std::move(upper));
  }

  // Extends an entry over the next one, which is destroyed.
  void AbsorbNext(T& entry) {
    const auto next = static_cast<ptrdiff_t>(IndexOf(entry.arc.begin) + 1);
    entry.arc.end = entries_[next]->arc.end;
    entries_.erase(entries_.begin() + next);
    heads_.erase(heads_.begin() + next);
  }

 private:
  size_t IndexOf(PositionView position) const {
    // Branch-free, since hashed positions make every comparison a coin toss.
    const uint64_t head = Head(position);
    size_t index = 0;
    for (size_t count = heads_.size(); count > 1; count -= count / 2) {
      index += heads_[index + count / 2] <= head ? count / 2 : 0;
    }
    if (heads_[index] != head) return index;
    const auto above = std::upper_bound(
        entries_.begin() + 1, entries_.begin() + static_cast<ptrdiff_t>(index) + 1, position,
        [](PositionView p, const auto& entry) { return p < entry->arc.begin; });
    return above - entries_.begin() - 1;
  }

  T& Insert(size_t index, T entry) {
    const auto offset = static_cast<ptrdiff_t>(index);
    heads_.insert(heads_.begin() + offset, Head(entry.arc.begin));
    return **entries_.insert(entries_.begin() + offset, std::make_unique<T>(std::move(entry)));
  }

  Arc span_;
  std::vector<uint64_t> heads_;  // Of each entry's first position.
  std::vector<std::unique_ptr<T>> entries_;
};

}  // namespace chord
