#pragma once

#include <functional>
#include <vector>

#include "absl/status/statusor.h"
#include "chord/peer/stored.pb.h"
#include "node/core/dispatcher.h"
#include "node/ring/roster.h"

namespace chord {

// The ring's register of members, tokens and layout: one record in the system keyspace, changed by
// compare-and-set. It is what lets ring-wide decisions agree. Routing and requests never read it.
//
// Each call fails with Unavailable if it is worth trying again, and with another code if it is
// refused. All are idempotent, so an unknown outcome is simply tried again.
class Registry {
 public:
  using Done = std::function<void(const absl::Status&)>;

  Registry(Surroundings& surroundings, const v1::RingSettings& ring, const Router& router,
           Dispatcher& dispatcher)
      : surroundings_(surroundings), ring_(ring), router_(router), dispatcher_(dispatcher) {}

  // The first register of a new ring.
  static Record Found(const Descriptor& founder);
  static Position RegisterPosition() { return SystemPosition("members"); }

  // `change` may run several times, and must leave the roster as it is if it fails.
  void Change(std::function<absl::Status(Roster&)> change, Done done);

  // Gives the node the tokens that it names or, if none, `token_count` free ones or those
  // of the node that it replaces.
  void Admit(const peer::Application& application,
             std::function<void(const absl::StatusOr<Descriptor>&)> done);

  // Puts back what a recovery has lost of the register, before any change.
  std::function<void(Roster&)> mender;
  // Is shown each state that this node reads or writes, before any `done`.
  std::function<void(const peer::StoredMembers&, bool written)> observer;

 private:
  struct Update {
    std::function<absl::Status(Roster&)> change;
    Done done;
    absl::Status result;
  };

  absl::Status FreeTokens(const Descriptor& claimant, Roster& roster) const;
  absl::Status CheckClaim(const Descriptor& holder, Id token) const;

  // Updates that queue meanwhile share the next compare-and-set.
  void Read();
  void Write(const Record& current);
  void FinishBatch(bool applied);

  Surroundings& surroundings_;
  const v1::RingSettings& ring_;
  const Router& router_;
  Dispatcher& dispatcher_;
  std::vector<Update> queued_;
  std::vector<Update> running_;
  Time deadline_;
  absl::btree_map<NodeId, JoinSearch> searches_;  // Each application takes its search further.
};

}  // namespace chord
