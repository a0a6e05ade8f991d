// What tokens a new node asks for, and plain consistent hashing's answer.
#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "node/ring/basics.h"
#include "node/ring/id_space.h"

namespace chord {

// Exactly these tokens or, if there are none, any `count` of them.
struct TokenWish {
  std::vector<Id> exact;
  uint32_t count = 1;
};

// Whether the wish fits a ring in which `taken` ids are held by others.
absl::Status CheckWish(const IdSpace& space, const TokenWish& wish, size_t taken);

// Ascending, and as good as random. A live ring does better, with its balancer.
std::vector<Id> HashedTokens(const IdSpace& space, NodeId node, size_t count);

}  // namespace chord
