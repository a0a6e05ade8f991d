#include "node/core/vetting.h"

#include "fmt/core.h"

namespace chord {

Vetting::Vetting(Surroundings& surroundings, const Identity& identity, const Directory& directory,
                 Sessions& sessions)
    : surroundings_(surroundings),
      identity_(identity),
      sessions_(sessions),
      // A peer may need one timeout to find that this node's last run is gone.
      deadline_(surroundings.now() + 2 * surroundings.options.routing.peer_timeout) {
  for (const auto& [id, node] : directory.nodes()) {
    if (sessions.Knows(id) && !HasLeft(*node)) unanswered_.insert(node->address());
  }
  unanswered_.insert(surroundings.options.join.begin(), surroundings.options.join.end());
  unanswered_.insert(identity.previous_address());
  unanswered_.erase(surroundings.options.address);
}

void Vetting::OnPacket(const peer::Packet& packet) {
  if (!packet.has_rejection()) {
    if (unanswered_.erase(packet.hello_address()) != 0) met_own_ring_ = true;
    return;
  }
  const peer::Rejection& rejection = packet.rejection();
  if (rejection.nonce() != identity_.run().nonce()) return;
  unanswered_.erase(rejection.to_address());
  if (rejection.cause() == peer::Rejection::OTHER_RING &&
      absl::c_linear_search(surroundings_.options.join, rejection.to_address())) {
    foreign_seed_ = rejection.to_address();
  }
}

std::optional<absl::Status> Vetting::Advance() {
  constexpr std::chrono::milliseconds kHelloEvery{100};
  if (!unanswered_.empty() && surroundings_.now() < deadline_) {
    if (surroundings_.now() >= next_hello_) {
      next_hello_ = surroundings_.now() + kHelloEvery;
      for (const std::string& address : unanswered_) sessions_.SayHello(address);
    }
    return std::nullopt;
  }
  if (foreign_seed_.empty() || met_own_ring_) return absl::OkStatus();
  return absl::FailedPreconditionError(fmt::format(
      "the node at {}, in --join, belongs to another ring than this data directory (ring {}). "
      "Correct --join or, to join that ring, use an empty directory",
      foreign_seed_, Hex(identity_.ring().uid())));
}

}  // namespace chord
