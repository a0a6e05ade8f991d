#pragma once

#include <chrono>
#include <cstdint>
#include <string>

#include "absl/status/statusor.h"

namespace chord {

struct KeyState {
  bool exists = false;
  std::string value;
  // Grows from each state to the next. It may be 0 for a key that is missing at the start.
  uint64_t revision = 0;
  int64_t expires_at_ms = 0;  // 0 if it doesn't expire.
};

// A key's current state, and then its changes in order. It may skip to the latest state if its
// reader is slow, or when the key's leader changes. One thread at a time may use it.
class Watcher {
 public:
  virtual ~Watcher() = default;

  // Blocks for the next state. It fails with DeadlineExceeded if there is none within `wait`, and
  // with Unavailable if the key was out of reach for the client's timeout. After either, calling
  // again goes on where it left off.
  virtual absl::StatusOr<KeyState> Next(
      std::chrono::milliseconds wait = std::chrono::milliseconds::max()) = 0;
};

}  // namespace chord
