#pragma once

#include <map>
#include <string>

#include "node/ring/basics.h"
#include "tools/checker/history.h"

namespace chord {

// Chooses the operations of a ChordKV workload and records how they end, for the simulator and
// the fault-injection harness alike. Every written value is unique and has one revision, so a put
// by revision is a swap by value. Not thread-safe.
class Ledger {
 public:
  struct Plan {
    HistoryOp op;
    uint64_t if_revision = 0;  // For a swap that expects a value.
  };

  // The shares of reads and of deletes. Puts, half of them conditional, make up the rest.
  struct Mix {
    double reads = 0.4;
    double deletes = 0.15;
  };

  Plan Choose(Random& random, const Mix& mix, std::string key, int client, int64_t now);
  Plan Write(std::string key, int client, int64_t now);

  // `op` has its result and end filled in. `told` is the revision of the value that it read or
  // wrote, if the client got one.
  void Record(HistoryOp op, std::optional<uint64_t> told);

  const History& history() const { return history_; }
  // The first sign that a value had two revisions, or that a key's revision went back.
  const std::string& revision_fault() const { return revision_fault_; }

 private:
  struct Latest {
    std::string value;
    uint64_t revision = 0;
    int64_t seen_at = 0;
  };

  History history_;
  uint64_t last_value_ = 0;
  std::map<std::string, Latest> latest_;
  std::string revision_fault_;
};

}  // namespace chord
