#pragma once

#include <optional>
#include <string>

#include "absl/container/btree_set.h"
#include "node/core/environment.h"
#include "node/core/identity.h"
#include "node/core/sessions.h"
#include "node/routing/directory.h"

namespace chord {

// A restarted node's first job. Before it changes anything, it gives every peer that it can reach
// the chance to say that it is a second copy of a running node, or an outdated one.
class Vetting {
 public:
  Vetting(Surroundings& surroundings, const Identity& identity, const Directory& directory,
          Sessions& sessions);

  void OnPacket(const peer::Packet& packet);
  void OnLinkBroken(const std::string& address) { unanswered_.erase(address); }

  // Returns the verdict, once there is one. Sessions halts the node if a peer objects.
  std::optional<absl::Status> Advance();

 private:
  Surroundings& surroundings_;
  const Identity& identity_;
  Sessions& sessions_;
  absl::btree_set<std::string> unanswered_;
  Time deadline_;
  Time next_hello_;
  bool met_own_ring_ = false;
  std::string foreign_seed_;
};

}  // namespace chord
