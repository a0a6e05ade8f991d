#pragma once

#include "tools/checker/tally.h"
#include "tools/sim/workload.h"

namespace chord::sim {

// Clients that count on one key with a deadline: by increments, and by guarded transactions that
// read and then write. The sums must tally, and the deadline must stay as the first increment set
// it.
class Incrementers {
 public:
  Incrementers(Cluster& cluster, Calls& calls, const WorkloadOptions& options);

  void Start();
  void Stop() { running_ = false; }
  // For a ring that has healed.
  void Check();

 private:
  void Next();
  void Add();
  void Transact(Machine& machine, Step add);
  // `least` is the sum that it must give at least.
  void Conclude(const Result& result, int64_t least, int count);

  Cluster& cluster_;
  Calls& calls_;
  const WorkloadOptions options_;
  const Record key_;
  bool running_ = false;
  Tally tally_;
  std::optional<UnixMs> deadline_;
};

}  // namespace chord::sim
