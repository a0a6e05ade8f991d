#include "node/ring/partitioner.h"

#include <xxhash.h>

#include <bit>

namespace chord {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr size_t kPrefixBytes = kUserSpace.size() + sizeof(uint64_t);

uint64_t HashOf(std::string_view key) { return XXH3_64bits(key.data(), key.size()); }

void AssignPrefix(uint64_t hash, Position& position) {
  const uint64_t big_endian = __builtin_bswap64(hash);
  position.assign(kUserSpace).append(reinterpret_cast<const char*>(&big_endian), sizeof(hash));
}

}  // namespace

void Partitioner::Locate(std::string_view key, Position& position) {
  AssignPrefix(HashOf(key), position);
  position.append(key);
}

Position Partitioner::PositionOf(std::string_view key) {
  Position position;
  Locate(key, position);
  return position;
}

std::string_view Partitioner::KeyAt(PositionView position) { return position.substr(kPrefixBytes); }

Id Partitioner::IdOfKey(std::string_view key) const { return HashOf(key) >> shift(); }

Id Partitioner::IdAt(PositionView position) const {
  if (position < kUserSpace) return 0;
  return Head(position.substr(kUserSpace.size())) >> shift();
}

Position Partitioner::EndOfOwner(PositionView position, Id owner) const {
  if (owner < IdAt(position) || owner == space_.max()) return Position(kLocalSpace);
  Position end;
  AssignPrefix((owner + 1) << shift(), end);
  return end;
}

}  // namespace chord
