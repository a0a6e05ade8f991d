#pragma once

#include <functional>
#include <vector>

#include "client/client.h"
#include "node/ring/basics.h"

namespace chord {

// One batch, from its start to its callback.
struct Call {
  std::vector<Op> ops;
  std::vector<OpResult> results;
  // For each operation, the next one on the same key, or 0.
  std::vector<uint32_t> next_on_key;
  size_t unfinished = 0;
  Time deadline;
  std::function<void(std::vector<OpResult>)> done;
};

// One of its operations.
struct OpRef {
  Call* call = nullptr;
  uint32_t index = 0;

  const Op& op() const { return call->ops[index]; }
  OpResult& result() const { return call->results[index]; }
  bool writes() const { return op().kind != Op::Kind::kGet; }
};

}  // namespace chord
