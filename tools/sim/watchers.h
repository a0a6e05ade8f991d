#pragma once

#include <deque>

#include "node/core/key_watch.h"
#include "tools/sim/workload.h"

namespace chord::sim {

// Clients that watch the workload's busiest keys, each time through another node. Revisions must
// grow, and each watcher must end at its key's final state.
class Watchers {
 public:
  Watchers(Cluster& cluster, Calls& calls, const WorkloadOptions& options)
      : cluster_(cluster), calls_(calls), options_(options) {}

  void Start();
  // For a ring that has healed, and takes no more writes. Ends the watches.
  void Check();

 private:
  struct Watcher {
    KeyWatch watch;
    Duration longest_pause;
    Record last;
  };

  void Poll(Watcher& watcher);

  Cluster& cluster_;
  Calls& calls_;
  const WorkloadOptions options_;
  std::deque<Watcher> watchers_;
  bool running_ = false;
};

}  // namespace chord::sim
