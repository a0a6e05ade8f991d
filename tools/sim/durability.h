#pragma once

#include <map>

#include "tools/sim/cluster.h"

namespace chord::sim {

// The views among a store's records, by where each begins.
std::multimap<Position, View, std::less<>> StoredViews(const RecordSet& records);

// The invariants about what is on which disks. They fail a run when data is put at risk, without
// waiting for the further faults that it would take to lose it.
class Durability {
 public:
  explicit Durability(Cluster& cluster);

  // From now on, what has been acknowledged so far may be lost.
  void ExcuseLosses() { acknowledged_.clear(); }

  // Every quorum of a leader's view holds each value that a client has been given.
  void OnView(const Fragment& led);
  // A node drops an arc only for a view that is on a quorum.
  void OnDrop(const Machine& machine, const Fragment& dropped);

 private:
  void OnAcknowledged(PositionView position, Stamp stamp);
  // A tombstone is purged only once no member of the view has an older value.
  void OnPut(Machine& machine, const Record& record);
  void CheckHeld(const Fragment& led, const Position& position, Stamp stamp);

  Cluster& cluster_;
  std::map<Position, Stamp, std::less<>> acknowledged_;
  std::map<Position, Stamp, std::less<>> deleted_;
};

}  // namespace chord::sim
