#pragma once

#include <functional>
#include <vector>

#include "node/core/dispatcher.h"
#include "node/core/identity.h"
#include "node/core/registry.h"

namespace chord {

// The two orderly ways out. A stop hands over leadership and keeps the data. A leave only says so
// in the node's descriptor, and waits for the arcs' leaders to move everything elsewhere.
class Departure {
 public:
  Departure(Surroundings& surroundings, Identity& identity, Router& router, Replicator& replicator,
            Dispatcher& dispatcher, Registry& registry);

  // `started` learns whether the leave was accepted. From then on it survives restarts.
  void Leave(bool force, Registry::Done started);
  void Stop();
  void Tick();

  uint32_t ArcsLeft() const;
  bool idle() const { return stage_ == Stage::kStaying; }
  // The node takes no more requests from clients.
  bool closing() const { return stage_ >= Stage::kFarewell; }

 private:
  enum class Stage {
    kStaying,
    kLeaving,
    kDeregistering,
    kDeregistered,
    kStopping,
    kFarewell,
    kGone
  };

  void Publish();
  void BeginFarewell();
  bool FarewellDone();

  Surroundings& surroundings_;
  Identity& identity_;
  Router& router_;
  Replicator& replicator_;
  Dispatcher& dispatcher_;
  Registry& registry_;

  Stage stage_;
  Time deadline_;
  std::vector<Liveness::Ping> farewells_;
};

}  // namespace chord
