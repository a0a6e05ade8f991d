#pragma once

#include <map>

#include "tools/sim/cluster.h"

namespace chord::sim {

// Clients' calls to simulated nodes. Each ends once: as unknown, if its machine goes down first.
class Calls {
 public:
  explicit Calls(Cluster& cluster);

  // Null if no machine is serving.
  Machine* AnyServing();

  // The machine must be serving.
  void Submit(Machine& machine, Request request, Duration timeout, Dispatcher::Callback done);
  void Scan(Machine& machine, const RingScan& scan, Dispatcher::Callback done);
  // Runs a request through any machine, to its end.
  Result Run(const Request& request, Duration timeout);

  // Watches don't count, since they never rest.
  bool idle() const;

 private:
  struct InFlight {
    size_t machine;
    bool watches;
    Dispatcher::Callback done;
  };

  Dispatcher::Callback Track(InFlight call);

  Cluster& cluster_;
  std::map<uint64_t, InFlight> in_flight_;
  uint64_t last_call_ = 0;
};

}  // namespace chord::sim
