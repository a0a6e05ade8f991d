#include "tools/sim/cluster.h"

#include "fmt/core.h"

namespace chord::sim {
namespace {

// What arrives within this time is handled in one turn.
constexpr Duration kLongestTurnDelay{200};

}  // namespace

Machine::Machine(Cluster& cluster, size_t index, NodeOptions node_options)
    : options(std::move(node_options)), cluster_(cluster), index_(index) {}

Time Machine::LocalNow() const { return cluster_.scheduler.now() + monotonic_offset; }

void Machine::SetClock() {
  clock_ = {.now = LocalNow(), .wall = cluster_.TrueTime() + Millis(wall_offset)};
  if (node_) node_->OnClockSet();
}

void Machine::Start() {
  CHORD_CHECK(!running());
  ++run_;
  exit_.reset();
  has_left_ = false;
  powered_ = true;
  paused_until_ = {};
  SetClock();
  cluster_.by_address_[options.address] = this;
  store_ = std::make_unique<SimStore>(
      disk, disk_behaviour, cluster_.random,
      [this](Duration delay, std::function<void()> work) { Later(delay, std::move(work)); },
      [this] { Halt(absl::ResourceExhaustedError("the disk is full")); });
  store_->on_put = [this](const Record& record) {
    if (cluster_.on_put) cluster_.on_put(*this, record);
  };
  Environment& environment = *this;
  node_ = std::make_unique<Node>(options, environment, *store_, clock_, cluster_.random.Next());
  id_ = node_->id();
  cluster_.by_id_[id_] = index_;
  cluster_.Trace(fmt::format("m{} starts at {} as node {}", index_, options.address, Hex(id_)));
  ScheduleTurn(cluster_.scheduler.now());
}

void Machine::Crash(bool power_cut) {
  if (!running()) return;
  cluster_.Trace(fmt::format("m{} {}", index_, power_cut ? "loses power" : "is killed"));
  store_->Crash();
  End(power_cut);
}

void Machine::End(bool silently) {
  for (const auto& observer : cluster_.before_end) observer(*this);
  has_left_ = exit_ && absl::IsNotFound(*exit_);
  if (Member* ended = member()) {
    has_left_ = ended->has_left() && exit_ && exit_->ok();
    cluster_.counters["get shared"] += ended->dispatcher().coalescer().gets_shared();
    for (size_t event = 0; event < kEventNames.size(); ++event) {
      cluster_.counters[std::string(kEventNames[event])] += ended->replicator().events()[event];
    }
  }
  inbox_.clear();
  node_.reset();
  store_.reset();
  next_turn_ = Time::max();
  powered_ = !silently;
  for (const size_t index : std::exchange(callers_, {})) {
    if (silently || cluster_.network.IsCut(index_, index)) continue;
    Machine& caller = cluster_.machines[index];
    caller.Later(cluster_.network.Delay(),
                 [&caller, address = options.address] { caller.node_->OnLinkBroken(address); });
  }
}

void Machine::Pause(Duration duration) {
  paused_until_ = std::max(paused_until_, cluster_.scheduler.now() + duration);
}

void Machine::Later(Duration delay, std::function<void()> work) {
  cluster_.scheduler.After(delay, [this, run = run_, work = std::move(work)]() mutable {
    if (run == run_ && running()) Deliver(std::move(work));
  });
}

void Machine::Deliver(std::function<void()> work) {
  inbox_.push_back(std::move(work));
  if (inbox_.size() > 1) return;
  ScheduleTurn(cluster_.scheduler.now() + cluster_.random.Between({}, kLongestTurnDelay));
}

void Machine::ScheduleTurn(Time time) {
  time = std::max({time, paused_until_, cluster_.scheduler.now()});
  if (time >= next_turn_) return;
  next_turn_ = time;
  cluster_.scheduler.At(time, [this] {
    if (next_turn_ == cluster_.scheduler.now()) Turn();
  });
}

void Machine::Turn() {
  next_turn_ = Time::max();
  if (cluster_.scheduler.now() < paused_until_) return ScheduleTurn(paused_until_);
  SetClock();
  for (std::function<void()>& work : std::exchange(inbox_, {})) {
    if (!exit_) std::exchange(work, nullptr)();
  }
  if (!exit_) ScheduleTurn(node_->Advance() - monotonic_offset);
  if (exit_) {
    cluster_.Trace(fmt::format("m{} exits: {}", index_, exit_->ToString()));
    store_->Commit();
    store_->Close();
    return End(false);
  }
  for (const auto& observer : cluster_.after_turn) {
    if (running()) observer(*this);
  }
}

void Machine::Send(const std::string& address, peer::Packet packet) {
  Machine* target = cluster_.At(address);
  if (target == nullptr) {
    return Later(cluster_.network.Delay(), [this, address] { node_->OnLinkBroken(address); });
  }
  const std::optional<Time> arrival =
      cluster_.network.Transit(index_, target->index_, packet, cluster_.scheduler.now());
  if (cluster_.trace_packets) {
    cluster_.Trace(fmt::format("m{} -> m{}{}: {}", index_, target->index_, arrival ? "" : " (lost)",
                               packet.ShortDebugString()));
  }
  if (!arrival) return;
  cluster_.scheduler.At(*arrival, [this, target, run = run_, packet = std::move(packet)]() mutable {
    if (target->running() && target->options.address == packet.to_address()) {
      target->callers_.insert(index_);
      target->Deliver([target, arrived = std::move(packet)] { target->node_->Receive(arrived); });
    } else if (target->powered_ && run == run_ && !cluster_.network.IsCut(target->index_, index_)) {
      Later(cluster_.network.Delay(),
            [this, refused = packet.to_address()] { node_->OnLinkBroken(refused); });
    }
  });
}

void Machine::Log(Severity, const std::string& message) {
  if (cluster_.trace != nullptr) cluster_.Trace(fmt::format("m{} logs: {}", index_, message));
}

void Machine::Halt(const absl::Status& status) {
  if (!exit_) exit_ = status;
}

Machine& Cluster::Add(NodeOptions options) {
  if (options.address.empty()) options.address = NewAddress();
  return machines.emplace_back(*this, machines.size(), std::move(options));
}

std::string Cluster::NewAddress() { return fmt::format("host{}:7400", addresses_made_++); }

Machine* Cluster::At(const std::string& address) {
  const auto found = by_address_.find(address);
  return found == by_address_.end() ? nullptr : found->second;
}

std::vector<std::string> Cluster::Addresses() const {
  std::vector<std::string> addresses;
  for (const Machine& machine : machines) {
    if (!machine.has_left()) addresses.push_back(machine.options.address);
  }
  return addresses;
}

UnixMs Cluster::TrueTime() const {
  constexpr UnixMs kStart = 1'800'000'000'000;
  return kStart + Millis(scheduler.now().time_since_epoch());
}

void Cluster::Fail(const std::string& why) {
  if (failed()) return;
  failure_ = why;
  Trace("FAILURE: " + why);
}

void Cluster::Trace(const std::string& line) const {
  if (trace == nullptr) return;
  const std::chrono::duration<double> elapsed = scheduler.now() - Scheduler().now();
  *trace << fmt::format("{:10.6f} {}\n", elapsed.count(), line);
}

const Disk* Cluster::DiskOf(NodeId node) const {
  const Machine& machine = machines[by_id_.at(node)];
  return machine.id() == node && machine.disk.lsn != 0 ? &machine.disk : nullptr;
}

std::string Cluster::NameOf(NodeId node) const {
  const auto found = by_id_.find(node);
  if (found == by_id_.end()) return Hex(node);
  return fmt::format("m{}{}", found->second, machines[found->second].id() == node ? "" : "(wiped)");
}

}  // namespace chord::sim
