#pragma once

#include <map>
#include <string>
#include <vector>

#include "tools/checker/ledger.h"
#include "tools/sim/calls.h"

namespace chord::sim {

struct WorkloadOptions {
  int clients = 3;
  size_t keys = 8;
  Ledger::Mix mix;
  double scans = 0.03;
  double deadlines = 0;  // The share of writes that have one.
  Duration longest_think = std::chrono::milliseconds(20);
  Duration timeout = std::chrono::milliseconds(500);
};

// Clients that call random nodes, and the history of what they were told. A scan counts as a read
// of every key that its page spans, present or not. A key that may expire counts as deleted by an
// operation that starts at its deadline and may never end.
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
  // For a ring at rest: its count must be that of its keys, and 0 once it is cleared.
  void CountAndClear();
  // Fails the run unless the history is linearizable.
  void Check();

  Calls& calls() { return calls_; }
  Ledger& ledger() { return ledger_; }
  uint64_t failed_operations() const { return failed_operations_; }

 private:
  int64_t Now() const;
  void Next(int client);
  void Scan(Machine& machine, int client);
  void ReadStale(Machine& machine, const std::string& key, int client);
  Request RequestFor(const Ledger::Plan& plan);
  void Record(const HistoryOp& op, const chord::Record& record);

  Cluster& cluster_;
  WorkloadOptions options_;
  Ledger ledger_;
  std::map<Position, std::string> keys_;
  Calls calls_;
  std::map<std::string, std::string> key_of_value_;
  std::vector<HistoryOp> expiries_;
  uint64_t failed_operations_ = 0;
  bool running_ = false;
};

}  // namespace chord::sim
