#pragma once

#include <functional>
#include <map>
#include <vector>

#include "absl/status/statusor.h"
#include "chord/v1/admin.pb.h"
#include "node/routing/routing_state.h"

namespace chord {

// Chord's lookup, in its iterative form: the node that starts one asks each hop in turn, and goes
// back a step if a hop is down. The owner has the last word, which both proves that it is alive
// and catches a newcomer that its predecessor hasn't met yet.
class Lookups {
 public:
  using Callback = std::function<void(absl::StatusOr<v1::LookupResponse>)>;

  explicit Lookups(RoutingState& state) : state_(state) {}

  // `done` may run before this returns. It gets Unavailable if the deadline passes.
  void FindSuccessor(Id id, v1::Route route, Time deadline, Callback done);

  peer::StepReply Answer(const peer::Step& step) const;
  void OnReply(const peer::StepReply& reply);
  void OnPeerDown(NodeId node);
  void Tick();

  bool idle() const { return lookups_.empty(); }

 private:
  struct Lookup {
    peer::Step step;  // The latest question.
    v1::TokenHolder asked;
    std::vector<v1::TokenHolder> path;
    Time deadline;
    Time sent_at;
    Callback done;
  };

  Token ClosestPrecedingNode(Token from, Id id, v1::Route route, TokenTable::Filter counts) const;

  // Asks `lookup.asked`, and goes on for as long as this node can answer itself.
  void Pursue(Lookup lookup);
  // Returns false when that was the last answer.
  static bool Advance(Lookup& lookup, const peer::StepReply& reply);
  static void StepBack(Lookup& lookup);
  void Send(Lookup& lookup);

  RoutingState& state_;
  std::map<uint64_t, Lookup> lookups_;  // By the serial of their latest step.
  uint64_t last_serial_ = 0;
};

}  // namespace chord
