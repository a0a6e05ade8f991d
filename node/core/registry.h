#pragma once

#include <functional>
#include <vector>

#include "absl/status/statusor.h"
#include "chord/peer/stored.pb.h"
#include "node/core/dispatcher.h"

namespace chord {

// The ring's register of members and their tokens: one record in the system keyspace, changed by
// compare-and-set. It is what lets joins and leaves agree. Routing and requests never read it.
//
// Each call fails with Unavailable if it is worth trying again, and with another code if it is
// refused. All are idempotent, so an unknown outcome is simply tried again.
class Registry {
 public:
  using Done = std::function<void(const absl::Status&)>;

  Registry(Surroundings& surroundings, const Router& router, Dispatcher& dispatcher)
      : surroundings_(surroundings), router_(router), dispatcher_(dispatcher) {}

  // The first register of a new ring.
  static Record Found(const Descriptor& founder);

  // Gives the node the tokens that it names or, if none, `token_count` free ones.
  void Admit(const Descriptor& node, uint32_t token_count,
             std::function<void(const absl::StatusOr<Descriptor>&)> done);
  void StartLeave(NodeId node, bool force, Done done);
  void FinishLeave(NodeId node, Done done);

 private:
  struct Update {
    std::function<absl::Status(peer::StoredMembers&)> change;
    Done done;
    absl::Status result;
  };

  absl::Status AddMember(peer::StoredMembers& members, Descriptor& node, uint32_t count) const;
  absl::Status ClaimToken(Descriptor& holder, Id token) const;
  absl::Status MarkLeaving(peer::StoredMembers& members, NodeId node, bool force) const;

  // Updates that queue meanwhile share the next compare-and-set.
  void Enqueue(Update update);
  void Read();
  void Write(const Record& current);
  void FinishBatch(bool applied);

  Surroundings& surroundings_;
  const Router& router_;
  Dispatcher& dispatcher_;
  std::vector<Update> queued_;
  std::vector<Update> running_;
  Time deadline_;
};

}  // namespace chord
