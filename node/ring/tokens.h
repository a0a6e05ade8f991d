// Choosing a new node's tokens.
#pragma once

#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/status/statusor.h"
#include "node/ring/basics.h"
#include "node/ring/id_space.h"

namespace chord {

// Exactly these tokens or, if there are none, any `count` of them.
struct TokenWish {
  std::vector<Id> exact;
  uint32_t count = 1;
};

// Returns the tokens in ascending order. Chosen tokens depend on the node's id and avoid `taken`.
// Exact ones are only checked against the ring's size, since the caller can name who holds them.
absl::StatusOr<std::vector<Id>> ChooseTokens(const IdSpace& space, NodeId node,
                                             const TokenWish& wish,
                                             const absl::flat_hash_set<Id>& taken);

}  // namespace chord
