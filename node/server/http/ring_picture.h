#pragma once

#include <map>
#include <string>
#include <vector>

#include "chord/v1/admin.pb.h"
#include "node/ring/ring_map.h"

namespace chord::http {

// What the dashboard draws: the ring token by token.
struct RingPicture {
  // From the best to the worst. The page knows the numbers.
  enum class State : uint8_t { kInPlace = 0, kMoving = 1, kShortOfReplica = 2, kLeaderless = 3 };

  // The ids after the previous token, up to this one.
  struct TokenArc {
    Id token = 0;
    NodeList nodes;  // The token's holder, and then the other wanted voters.
    State state = State::kInPlace;
  };

  // `reports` are from the nodes that are up.
  RingPicture(const RingMap& ring, const std::vector<v1::NodeReport>& reports);

  std::vector<TokenArc> arcs;  // Ascending. Dead nodes have none.
  // How many arcs each leader has yet to copy, or to hand, to each other node.
  std::map<std::pair<NodeId, NodeId>, size_t> transfers;

 private:
  void Mark(Id id, State state);
  void AddLedArc(const RingMap& ring, NodeId leader, const v1::NodeReport::LedArc& led);
};

}  // namespace chord::http
