#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <ostream>
#include <set>
#include <string>
#include <vector>

#include "node/core/node.h"
#include "tools/sim/network.h"
#include "tools/sim/scheduler.h"
#include "tools/sim/sim_store.h"

namespace chord::sim {

class Cluster;

// A simulated host with one disk, which runs the production Node.
class Machine final : private Environment {
 public:
  Machine(Cluster& cluster, size_t index, NodeOptions node_options);

  size_t index() const { return index_; }
  bool running() const { return node_ != nullptr; }
  // Counts its starts.
  uint64_t run() const { return run_; }
  // That of its latest run.
  NodeId id() const { return id_; }
  Node* node() { return node_.get(); }
  Member* member() { return node_ ? node_->member() : nullptr; }
  const SimStore& store() const { return *store_; }
  // How its latest run ended, if it ended by itself.
  const std::optional<absl::Status>& exit() const { return exit_; }
  bool has_left() const { return has_left_; }
  Time LocalNow() const;

  void Start();
  // Loses unsynced writes. After a power cut, its peers aren't told that the connections broke.
  void Crash(bool power_cut = false);
  void Pause(Duration duration);

  // Runs `work` in a turn of the node after the delay, unless this run has ended by then.
  void Later(Duration delay, std::function<void()> work);

  // These may be changed while it is down, and all but the first two at any time.
  NodeOptions options;
  Disk disk;
  DiskBehaviour disk_behaviour;
  // How far each clock is ahead. The monotonic one's may only grow while the machine runs.
  Duration monotonic_offset{};
  Duration wall_offset{};

 private:
  void Send(const std::string& address, peer::Packet packet) override;
  void Log(Severity severity, const std::string& message) override;
  void Halt(const absl::Status& status) override;

  void SetClock();
  void Deliver(std::function<void()> work);
  void ScheduleTurn(Time time);
  void Turn();
  void End(bool silently);

  Cluster& cluster_;
  const size_t index_;
  uint64_t run_ = 0;
  NodeId id_ = NodeId::kNone;
  Clock clock_;
  std::unique_ptr<SimStore> store_;
  std::unique_ptr<Node> node_;
  std::optional<absl::Status> exit_;
  bool has_left_ = false;
  bool powered_ = true;

  std::vector<std::function<void()>> inbox_;
  Time paused_until_;
  Time next_turn_ = Time::max();
  std::set<size_t> callers_;  // Machines with a connection to this one.
};

// Machines, the network between them, and the one source of time and randomness.
class Cluster {
 public:
  explicit Cluster(uint64_t seed) : random(seed), network(random) {}

  // Gives it a fresh address, unless the options have one. It isn't started.
  Machine& Add(NodeOptions options);
  std::string NewAddress();
  // The machine that was last started with this address, or null.
  Machine* At(const std::string& address);
  std::vector<std::string> Addresses() const;

  UnixMs TrueTime() const;

  // Records the run's first failure.
  void Fail(const std::string& why);
  const std::string& failure() const { return failure_; }
  bool failed() const { return !failure_.empty(); }

  void Trace(const std::string& line) const;
  // The disk of that node; null if it has been wiped.
  const Disk* DiskOf(NodeId node) const;
  // "m3" for a node that machine 3 has run.
  std::string NameOf(NodeId node) const;

  Random random;
  Scheduler scheduler;
  Network network;
  std::deque<Machine> machines;
  std::ostream* trace = nullptr;
  bool trace_packets = false;
  Partitioner partitioner{IdSpace(IdSpace::kMaxBits)};  // For positions, which ignore the bits.
  // How much too early a key may expire, given what has been done to the clocks.
  Duration clock_error{};
  std::map<std::string, uint64_t, std::less<>> counters;

  std::function<void(Machine&, const Record&)> on_put;
  std::function<void(PositionView, Stamp)> on_acknowledged;
  std::vector<std::function<void(Machine&)>> after_turn;
  // Just before a run of a machine ends, however it does.
  std::vector<std::function<void(Machine&)>> before_end;

 private:
  friend class Machine;

  std::map<std::string, Machine*> by_address_;
  std::map<NodeId, size_t> by_id_;
  size_t addresses_made_ = 0;
  std::string failure_;
};

}  // namespace chord::sim
