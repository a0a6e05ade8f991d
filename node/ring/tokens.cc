#include "node/ring/tokens.h"

#include "absl/container/btree_set.h"
#include "fmt/core.h"
#include "node/ring/limits.h"

namespace chord {

absl::Status CheckWish(const IdSpace& space, const TokenWish& wish, size_t taken) {
  const absl::btree_set<Id> tokens(wish.exact.begin(), wish.exact.end());
  const size_t count = tokens.empty() ? wish.count : tokens.size();
  if (count < 1 || count > kMaxTokensPerNode) {
    return absl::InvalidArgumentError(
        fmt::format("a node takes 1 to {} tokens, not {}", kMaxTokensPerNode, count));
  }
  if (!tokens.empty() && *tokens.rbegin() > space.max()) {
    return absl::InvalidArgumentError(
        fmt::format("token {} is off the ring, whose {}-bit ids run from 0 to {}; change --tokens",
                    *tokens.rbegin(), space.bits(), space.max()));
  }
  if (tokens.empty() && taken + count - 1 > space.max()) {
    return absl::InvalidArgumentError(
        fmt::format("{} tokens don't fit: the {}-bit ring has {} free ids; lower --vnodes, or "
                    "give --tokens",
                    count, space.bits(), space.max() + 1 - taken));
  }
  return absl::OkStatus();
}

std::vector<Id> HashedTokens(const IdSpace& space, NodeId node, size_t count) {
  absl::btree_set<Id> tokens;
  for (Random random(Raw(node)); tokens.size() < count;) tokens.insert(random.Next() & space.max());
  return {tokens.begin(), tokens.end()};
}

}  // namespace chord
