#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "tools/sim/cluster.h"
#include "tools/sim/durability.h"

namespace chord::sim {

// Watches every node's fragments after each of its turns, traces their changes, and fails the run
// as soon as one of the protocol's invariants is broken.
class Invariants {
 public:
  explicit Invariants(Cluster& cluster);

  void ExcuseLosses() { durability_.ExcuseLosses(); }

  // Called when a node has just won an election or changed a view: a good time for a fault.
  std::function<void(Machine&)> on_view_change;

 private:
  struct Seen {
    Arc arc;
    Term term = 0;
    Stamp stamp;
    bool leads = false;
    bool named = false;
  };
  struct Watched {
    uint64_t run = 0;
    Lsn lsn = 0;
    std::vector<Seen> fragments;
  };
  struct Reign {
    Arc arc;
    NodeId leader;
    uint64_t run;
  };
  struct KnownView {
    Arc arc;
    View view;
  };

  void Check(Machine& machine);
  void CheckLeader(Machine& machine, const Fragment& fragment);
  void CheckView(const Fragment& fragment);

  Cluster& cluster_;
  Durability durability_;
  std::map<size_t, Watched> watched_;
  std::multimap<Term, Reign> reigns_;
  std::multimap<Stamp, KnownView> views_;
};

// For traces and failures, such as: [01a3.., 01c0..) term 4, view 4.2 m0 m1 m2 +m3
std::string Describe(const Cluster& cluster, const Fragment& fragment);
std::string Describe(PositionView position);

}  // namespace chord::sim
