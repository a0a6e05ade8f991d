#pragma once

#include <functional>
#include <map>
#include <set>
#include <string_view>
#include <vector>

#include "tools/sim/cluster.h"

namespace chord::sim {

// Injects faults, and changes the ring's membership in the middle of them. Each run uses a random
// subset of the kinds, since a run with all of them rarely gets far into any.
class Nemesis {
 public:
  // New machines get `options`. `pace` is the longest time between faults, and scales their length.
  Nemesis(Cluster& cluster, NodeOptions options, size_t replicas, Duration pace);

  void Start();
  // Sometimes hits a machine at once, or cuts it off, since it is in the middle of something.
  void Ambush(Machine& machine);
  // Ends all faults, and brings back every machine that hasn't left.
  void Heal();

  Machine& AddMachine();
  // Kills the machine, and keeps it down until it is released.
  void HoldDown(Machine& machine);
  void Release(Machine& machine);

 private:
  struct Fault {
    std::string_view name;
    void (Nemesis::*inject)(Machine&);
  };
  static const std::vector<Fault>& AllFaults();

  void Strike();
  void Inject(const Fault& fault, Machine& machine);
  Machine& Anyone();
  Duration Spell();
  // Runs `undo` after a spell, or at Heal.
  void ForASpell(std::function<void()> undo);
  void OnEnd(Machine& machine);
  void Restart(Machine& machine);
  void CutForASpell(const std::vector<std::pair<size_t, size_t>>& links);
  bool MayWipe(Machine& victim);
  bool HasWitnesses(const Machine& machine) const;

  void Kill(Machine& machine);
  void KillAll(Machine&);
  void Stop(Machine& machine);
  void Move(Machine& machine);
  void Wipe(Machine& machine);
  void Remove(Machine& machine);
  void FillDisk(Machine& machine);
  void SlowDisk(Machine& machine);
  void Pause(Machine& machine);
  void JumpClock(Machine& machine);
  void Isolate(Machine& machine);
  void Partition(Machine&);
  void CutPair(Machine& machine);
  void CutOneWay(Machine& machine);
  void Reconnect(Machine& machine);
  void LosePackets(Machine&);
  void DelayPackets(Machine&);
  void Join(Machine&);
  void Leave(Machine& machine);
  void Reweigh(Machine& machine);
  void MoveShard(Machine& machine);
  void SlowHandover(Machine& machine);
  static void Change(Machine& machine, const v1::ChangeRequest& request);

  Cluster& cluster_;
  Random& random_;
  const NodeOptions options_;
  const size_t replicas_;
  const Duration pace_;
  const NetworkBehaviour calm_network_;
  DiskBehaviour calm_disk_;
  std::vector<Fault> faults_;
  double ambush_chance_;
  uint64_t zones_;
  bool wipes_ = false;
  bool active_ = false;
  std::map<uint64_t, std::function<void()>> undos_;
  uint64_t last_undo_ = 0;
  std::set<NodeId> wiped_;
  std::set<size_t> held_down_;
  std::set<size_t> told_to_leave_;
  std::set<bool> leaves_forced_;
  Machine* wrong_clock_ = nullptr;
  bool any_moved_ = false;
};

}  // namespace chord::sim
