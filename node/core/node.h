#pragma once

#include <optional>
#include <string>

#include "node/core/applicant.h"
#include "node/core/environment.h"
#include "node/core/identity.h"
#include "node/core/member.h"

namespace chord {

// One ChordKV node, without threads, sockets, files or clocks. chordd and the simulator drive it
// the same way, in turns: set the clock, pass in whatever has arrived, then call Advance.
class Node {
 public:
  // `seed` must differ between all starts of all nodes. The references must outlive the node.
  Node(NodeOptions options, Environment& environment, Store& store, const Clock& clock,
       uint64_t seed);

  NodeId id() const { return identity_.id(); }

  // Starts a turn, once the clock is set.
  void OnClockSet() {
    if (member_) member_->OnClockSet();
  }
  void Receive(const peer::Packet& packet);
  // A connection to that address failed or ended.
  void OnLinkBroken(const std::string& address);

  // Does the turn's work, sends its messages and commits the store. Must also be called when the
  // store has made progress, and at the returned time at the latest.
  Time Advance();

  // Founds a ring. `done` runs once that is durable.
  void Init(const v1::InitRequest& request, Applicant::InitDone done);
  // Hands over leadership, and then halts.
  void Stop();

  // Null until the node serves a ring; WhyNotServing then has the reason.
  Member* member() { return member_ && member_->live() ? &*member_ : nullptr; }
  std::string WhyNotServing() const;

 private:
  absl::Status CheckIdentity() const;

  Surroundings surroundings_;
  Identity identity_;
  std::optional<Applicant> applicant_;
  std::optional<Member> member_;
  Applicant::InitDone founded_;
  Time last_tick_;
  Time next_tick_;
};

}  // namespace chord
