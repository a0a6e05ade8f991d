#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace chord {

// What a client asked of one key, and what it was told. Operations that certainly had no effect
// and returned nothing don't belong in a history.
struct HistoryOp {
  enum class Kind : uint8_t {
    kRead,    // Saw `value`.
    kWrite,   // Sets `value`.
    kSwap,    // Sets `value` if the key holds `expected`.
    kDelete,  // Removes the key if it exists.
    kAppend,  // Adds `value` to the end.
  };
  enum class Result : uint8_t {
    kOk,
    kUnmet,    // A swap saw another value, or a delete saw none.
    kUnknown,  // May take effect at any time after its start, or never.
  };
  using Value = std::optional<std::string>;  // Nothing: the key doesn't exist.

  Kind kind = Kind::kRead;
  Result result = Result::kOk;
  std::string key;
  Value value;
  Value expected;
  int client = 0;
  // One operation precedes another if it ends before the other starts.
  int64_t start = 0;
  int64_t end = 0;
};

struct History {
  std::vector<HistoryOp> ops;
  HistoryOp::Value initial;  // Of every key.
};

// One line, such as: client 3 [120, 135] swap "k" from "a" to "b": unmet
std::string Describe(const HistoryOp& op);

}  // namespace chord
