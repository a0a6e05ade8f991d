#pragma once

#include <string_view>

#include "node/ring/id_space.h"
#include "node/ring/position.h"

namespace chord {

// Gives a key its position and its ring id. This is the `hash` scheme: a position is the user
// keyspace's byte, 8 bytes of the key's XXH3, then the key, and the id is the hash's top bits.
// The whole system keyspace has id 0.
class Partitioner {
 public:
  static constexpr std::string_view kName = "hash";

  explicit Partitioner(IdSpace space) : space_(space) {}

  // Overwrites `position`, so that a loop can reuse its buffer.
  static void Locate(std::string_view key, Position& position);
  static Position PositionOf(std::string_view key);
  static std::string_view KeyAt(PositionView position);

  Id IdOfKey(std::string_view key) const;
  Id IdAt(PositionView position) const;

  // The end of the positions, from `position` on, that belong to `owner`, the first token at or
  // after that position's id.
  Position EndOfOwner(PositionView position, Id owner) const;

 private:
  int shift() const { return IdSpace::kMaxBits - space_.bits(); }

  IdSpace space_;
};

}  // namespace chord
