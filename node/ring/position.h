// Positions order everything that is stored: records, arcs and scan cursors.
//
// A position's first byte names its keyspace. The ring replicates the system and user keyspaces;
// the local one stays on its node.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <string>
#include <string_view>

namespace chord {

using Position = std::string;
using PositionView = std::string_view;

inline constexpr PositionView kSystemSpace{"\0", 1};
inline constexpr PositionView kUserSpace = "\1";
inline constexpr PositionView kLocalSpace = "\2";

inline Position SystemPosition(std::string_view name) {
  return Position(kSystemSpace).append(name);
}
inline Position LocalPosition(std::string_view name) { return Position(kLocalSpace).append(name); }

// The least position above this one.
inline Position After(PositionView position) { return Position(position).append(1, '\0'); }

// Up to 8 bytes as a big-endian number, padded with zeros, so that it orders as the bytes do.
inline uint64_t Head(std::string_view bytes) {
  uint64_t head = 0;
  if (bytes.size() >= sizeof(head)) {
    std::copy_n(bytes.data(), sizeof(head), reinterpret_cast<char*>(&head));
  } else {
    std::copy(bytes.begin(), bytes.end(), reinterpret_cast<char*>(&head));
  }
  return std::byteswap(head);
}

// The positions in [begin, end). An arc never wraps: the stretch of ring across id 0 is two arcs.
struct Arc {
  Position begin;
  Position end;

  static Arc WholeRing() { return {Position(kSystemSpace), Position(kLocalSpace)}; }
  static Arc UserKeys() { return {Position(kUserSpace), Position(kLocalSpace)}; }

  bool empty() const { return begin >= end; }
  bool Contains(PositionView position) const { return begin <= position && position < end; }
  bool Covers(const Arc& other) const { return begin <= other.begin && other.end <= end; }
  bool Overlaps(const Arc& other) const { return begin < other.end && other.begin < end; }
  Arc Intersect(const Arc& other) const {
    return {std::max(begin, other.begin), std::min(end, other.end)};
  }
  bool operator==(const Arc&) const = default;
};

}  // namespace chord
