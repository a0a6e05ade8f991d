#pragma once

#include <map>
#include <string>
#include <vector>

#include "tools/checker/ledger.h"
#include "tools/sim/cluster.h"

namespace chord::sim {

struct WorkloadOptions {
  int clients = 3;
  size_t keys = 8;
  Ledger::Mix mix;
  double scans = 0.03;
  Duration longest_think = std::chrono::milliseconds(20);
  Duration timeout = std::chrono::milliseconds(500);
};

// Clients that call random nodes, and the history of what they were told. A scan counts as a read
// of every key that its page spans, present or not.
class Workload {
 public:
  Workload(Cluster& cluster, const WorkloadOptions& options);

  static std::string Key(size_t number) { return "k" + std::to_string(number); }

  void Start();
  // Lets the operations in flight end.
  void Stop();

  // Runs one operation through that machine, to its end. Returns nothing if it was refused.
  std::optional<HistoryOp> Run(Machine& machine, Ledger::Plan plan);
  // Without waiting for it.
  void Begin(Machine& machine, Ledger::Plan plan,
             std::function<void(std::optional<HistoryOp>)> done);

  // Reads every key, and fails the run if one is unavailable.
  void ReadAll();
  // Fails the run unless the history is linearizable.
  void Check();

  Ledger& ledger() { return ledger_; }
  uint64_t failed_operations() const { return failed_operations_; }

 private:
  struct InFlight {
    size_t machine;
    std::function<void(Result)> finish;
  };

  int64_t Now() const;
  void Next(int client);
  void Scan(Machine& machine, int client);
  // Returns the callback to submit with; `finish` also runs if the machine goes down first.
  Dispatcher::Callback Track(Machine& machine, std::function<void(Result)> finish);
  void Abandon(Machine& machine);
  void Record(const HistoryOp& op, const chord::Record& record);

  Cluster& cluster_;
  WorkloadOptions options_;
  Ledger ledger_;
  std::map<Position, std::string> keys_;
  std::map<uint64_t, InFlight> in_flight_;
  uint64_t last_operation_ = 0;
  uint64_t failed_operations_ = 0;
  bool running_ = false;
};

}  // namespace chord::sim
