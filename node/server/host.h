#pragma once

#include <atomic>
#include <optional>

#include "absl/status/statusor.h"
#include "node/core/node.h"
#include "node/server/event_loop.h"

namespace chord {

// What the front ends share: the loop, and the node that runs on it.
struct Host {
  // Null once the node has halted.
  Node* node() { return halted ? nullptr : running; }

  // The member to send requests to, or Aborted with the reason why there is none.
  absl::StatusOr<Member*> Serving() {
    if (node() == nullptr) return absl::AbortedError(why_halted);
    Member* member = node()->member();
    if (member == nullptr) return absl::AbortedError(node()->WhyNotServing());
    return member;
  }

  bool closing() {
    return node() == nullptr || (node()->member() != nullptr && node()->member()->closing());
  }

  EventLoop& loop;
  Node* running = nullptr;
  // These may be read from any thread.
  std::string why_halted = "this node is stopping";  // Changes only before the ports open.
  std::atomic<bool> halted = false;
  std::atomic<bool> has_left = false;
};

}  // namespace chord
