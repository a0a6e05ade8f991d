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
  // For each, how many of those were last sent along with it.
  std::vector<uint32_t> followers;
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
  uint32_t& followers() const { return call->followers[index]; }
  // Null at the end.
  OpRef next() const {
    const uint32_t after = call->next_on_key[index];
    return {after == 0 ? nullptr : call, after};
  }
  bool writes() const { return op().kind != Op::Kind::kGet; }
  bool writes_with_followers() const {
    OpRef last = *this;
    for (uint32_t left = followers(); left > 0 && !last.writes(); --left) last = last.next();
    return last.writes();
  }
};

}  // namespace chord
