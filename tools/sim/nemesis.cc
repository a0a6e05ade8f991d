#include "tools/sim/nemesis.h"

#include "fmt/core.h"
#include "tools/sim/durability.h"

namespace chord::sim {
namespace {

using std::chrono::milliseconds;

constexpr size_t kMostMachines = 12;

}  // namespace

const std::vector<Nemesis::Fault>& Nemesis::AllFaults() {
  static const auto* const faults = new std::vector<Fault>{
      {"kill", &Nemesis::Kill},
      {"kill all", &Nemesis::KillAll},
      {"stop", &Nemesis::Stop},
      {"move", &Nemesis::Move},
      {"wipe", &Nemesis::Wipe},
      {"remove", &Nemesis::Remove},
      {"full disk", &Nemesis::FillDisk},
      {"slow disk", &Nemesis::SlowDisk},
      {"pause", &Nemesis::Pause},
      {"clock jump", &Nemesis::JumpClock},
      {"isolate", &Nemesis::Isolate},
      {"partition", &Nemesis::Partition},
      {"partial partition", &Nemesis::CutPair},
      {"one-way partition", &Nemesis::CutOneWay},
      {"reconnect", &Nemesis::Reconnect},
      {"loss", &Nemesis::LosePackets},
      {"delay", &Nemesis::DelayPackets},
      {"join", &Nemesis::Join},
      {"leave", &Nemesis::Leave},
      {"new weight", &Nemesis::Reweigh},
      {"moved shard", &Nemesis::MoveShard},
      {"slow handover", &Nemesis::SlowHandover},
  };
  return *faults;
}

Nemesis::Nemesis(Cluster& cluster, NodeOptions options, size_t replicas, Duration pace)
    : cluster_(cluster),
      random_(cluster.random),
      options_(std::move(options)),
      replicas_(replicas),
      pace_(pace),
      calm_network_(cluster.network.behaviour),
      calm_disk_{.longest_sync = Duration(200 << random_.Below(7)),
                 .cache_misses = random_.Chance(0.5) ? 0 : random_.Fraction()},
      ambush_chance_(random_.Chance(0.3) ? 0 : random_.Fraction() / 4),
      zones_(random_.Chance(0.6) ? 0 : 2 + random_.Below(3)) {
  const double share = 0.2 + 0.6 * random_.Fraction();
  while (faults_.empty()) {
    absl::c_copy_if(AllFaults(), std::back_inserter(faults_),
                    [&](const Fault&) { return random_.Chance(share); });
  }
  wipes_ = absl::c_any_of(faults_, [](const Fault& f) {
    return f.inject == &Nemesis::Wipe || f.inject == &Nemesis::Remove;
  });
  cluster.before_end.emplace_back([this](Machine& machine) { OnEnd(machine); });
}

Machine& Nemesis::AddMachine() {
  Machine& machine = cluster_.Add(options_);
  machine.options.tokens.count = 1 + random_.Below(options_.tokens.count);
  if (zones_ > 0 && random_.Chance(0.9))
    machine.options.zone = fmt::format("z{}", random_.Below(zones_));
  machine.disk_behaviour = calm_disk_;
  machine.monotonic_offset = random_.Between({}, std::chrono::hours(1));
  return machine;
}

void Nemesis::Start() {
  active_ = true;
  Strike();
}

void Nemesis::Strike() {
  cluster_.scheduler.After(random_.Between({}, pace_), [this] {
    if (!active_) return;
    const Fault& fault = faults_[random_.Below(faults_.size())];
    Inject(fault, Anyone());
    Strike();
  });
}

void Nemesis::Ambush(Machine& machine) {
  if (!active_ || !random_.Chance(ambush_chance_)) return;
  cluster_.scheduler.After(
      random_.Chance(0.5) ? Duration() : random_.Between({}, milliseconds(10)), [this, &machine] {
        static constexpr std::array<Fault, 4> kAmbushes = {{{"ambush", &Nemesis::Kill},
                                                            {"ambush", &Nemesis::Isolate},
                                                            {"ambush", &Nemesis::CutOneWay},
                                                            {"ambush", &Nemesis::Partition}}};
        if (active_) Inject(kAmbushes[random_.Below(kAmbushes.size())], machine);
      });
}

void Nemesis::Inject(const Fault& fault, Machine& machine) {
  if (!machine.running()) return;
  cluster_.Trace(fmt::format("fault: {}, m{}", fault.name, machine.index()));
  ++cluster_.counters[fmt::format("fault: {}", fault.name)];
  (this->*fault.inject)(machine);
}

void Nemesis::Heal() {
  active_ = false;
  cluster_.Trace("all faults end");
  while (!undos_.empty()) undos_.extract(undos_.begin()).mapped()();
  if (wrong_clock_ != nullptr) wrong_clock_->wall_offset = {};
  // A voter that was wiped, or leaves without force, needs a node to replace it.
  while ((!wiped_.empty() || leaves_forced_.size() > 1) &&
         cluster_.machines.size() < replicas_ + told_to_leave_.size())
    AddMachine();
  for (Machine& machine : cluster_.machines) Restart(machine);
  // Nodes that moved while the others were away need an up-to-date --join, as real ones would.
  const std::vector<std::string> addresses = cluster_.Addresses();
  for (Machine& machine : cluster_.machines) {
    const bool stranded = any_moved_ || machine.member() == nullptr;
    if (machine.running() && stranded && machine.options.join != addresses) machine.Crash();
  }
  for (Machine& machine : cluster_.machines) Restart(machine);
}

Machine& Nemesis::Anyone() { return cluster_.machines[random_.Below(cluster_.machines.size())]; }

// Mostly short, and now and then long enough for a repair.
Duration Nemesis::Spell() {
  const Duration longest = random_.Chance(0.25) ? 3 * options_.routing.repair_after : 2 * pace_;
  return random_.Between({}, random_.Chance(0.2) ? milliseconds(10) : longest);
}

void Nemesis::ForASpell(std::function<void()> undo) {
  undos_[++last_undo_] = std::move(undo);
  cluster_.scheduler.After(Spell(), [this, id = last_undo_] {
    if (const auto due = undos_.extract(id)) due.mapped()();
  });
}

void Nemesis::OnEnd(Machine& machine) {
  const std::optional<absl::Status>& exit = machine.exit();
  if (exit && !exit->ok() && !absl::IsResourceExhausted(*exit) && !absl::IsNotFound(*exit)) {
    cluster_.Fail(fmt::format("m{} refused to run: {}", machine.index(), exit->ToString()));
  }
  cluster_.scheduler.After(active_ ? Spell() : Duration(), [this, &machine, run = machine.run()] {
    if (machine.run() == run) Restart(machine);
  });
}

void Nemesis::Restart(Machine& machine) {
  if (machine.running() || machine.has_left() || held_down_.contains(machine.index()) ||
      cluster_.failed())
    return;
  machine.options.join = cluster_.Addresses();
  if (!HasWitnesses(machine)) machine.wall_offset = {};
  machine.Start();
}

void Nemesis::Kill(Machine& machine) { machine.Crash(random_.Chance(0.3)); }

void Nemesis::KillAll(Machine&) {
  if (!random_.Chance(0.3)) return;
  for (Machine& machine : cluster_.machines) Kill(machine);
}

void Nemesis::Stop(Machine& machine) {
  machine.Later({}, [&machine] { machine.node()->Stop(); });
}

// To a new address, or to that of another node that is down.
void Nemesis::Move(Machine& machine) {
  Kill(machine);
  any_moved_ = true;
  Machine& other = Anyone();
  if (other.running() || other.has_left() || &other == &machine) {
    machine.options.address = cluster_.NewAddress();
  } else {
    std::swap(machine.options.address, other.options.address);
  }
}

// Losing the majority of a view for good is beyond what the protocol promises to survive.
bool Nemesis::MayWipe(Machine& victim) {
  if (victim.member() == nullptr) return false;
  for (Machine& machine : cluster_.machines) {
    auto views = StoredViews(machine.disk.records);
    if (machine.running()) views.merge(StoredViews(machine.store().records()));
    for (const auto& stored : views) {
      const View& view = stored.second;
      if (!view.Names(machine.id()) || !view.Names(victim.id())) continue;
      if (view.voters.size() < 3 ||
          absl::c_any_of(wiped_, [&](NodeId n) { return view.Names(n); })) {
        return false;
      }
    }
  }
  return replicas_ >= 3;
}

void Nemesis::Wipe(Machine& machine) {
  if (!MayWipe(machine)) return;
  ++cluster_.counters["disk wiped"];
  wiped_.insert(machine.id());
  Kill(machine);
  machine.disk = {};
  // As after damage, which a node notices by itself.
  machine.options.replaces = random_.Chance(0.5) ? machine.id() : NodeId::kNone;
}

void Nemesis::HoldDown(Machine& machine) {
  held_down_.insert(machine.index());
  Kill(machine);
}

void Nemesis::Release(Machine& machine) {
  held_down_.erase(machine.index());
  Restart(machine);
}

// It returns to be told so. If nobody has confirmed the removal by then, it comes back wiped.
void Nemesis::Remove(Machine& machine) {
  if (!MayWipe(machine)) return;
  wiped_.insert(machine.id());
  told_to_leave_.insert(machine.index());
  HoldDown(machine);
  v1::ChangeRequest request;
  request.mutable_remove()->set_node_id(Raw(machine.id()));
  const auto removed = std::make_shared<bool>(false);
  if (Machine& other = Anyone(); other.member() != nullptr) {
    other.Later(random_.Between({}, options_.routing.peer_timeout),
                [this, &other, request, removed] {
                  other.member()->Change(request, [this, removed](const absl::Status& status) {
                    *removed = status.ok();
                    if (*removed) ++cluster_.counters["node removed"];
                  });
                });
  }
  ForASpell([this, &machine, removed] {
    if (!*removed) machine.disk = {};
    machine.options.replaces = NodeId::kNone;
    Release(machine);
  });
}

void Nemesis::FillDisk(Machine& machine) {
  machine.disk_behaviour.full = true;
  ForASpell([&machine] { machine.disk_behaviour.full = false; });
}

void Nemesis::SlowDisk(Machine& machine) {
  machine.disk_behaviour.longest_sync = random_.Between(milliseconds(10), milliseconds(500));
  ForASpell([this, &machine] { machine.disk_behaviour.longest_sync = calm_disk_.longest_sync; });
}

void Nemesis::Pause(Machine& machine) { machine.Pause(Spell()); }

// Only one machine's wall clock is ever wrong, since two that agree could outvote a third.
void Nemesis::JumpClock(Machine& machine) {
  const Duration jump = random_.Chance(0.5) ? Spell() : std::chrono::hours(1);
  cluster_.clock_error = std::chrono::seconds(2);
  if (wrong_clock_ == nullptr) wrong_clock_ = &machine;
  if (random_.Chance(0.5) || wrong_clock_ != &machine) {
    // Alone, a node can't tell this from a pause.
    if (!HasWitnesses(machine)) return;
    machine.monotonic_offset += jump;
    if (wrong_clock_ == &machine && random_.Chance(0.5)) machine.wall_offset += jump;
  } else if (!leaves_forced_.contains(true)) {  // Or it might be left with nobody to correct it.
    machine.wall_offset += random_.Chance(0.5) ? jump : -jump;
  }
}

// Whether it will have to hear from a peer to lead anything.
bool Nemesis::HasWitnesses(const Machine& machine) const {
  const auto views = StoredViews(machine.disk.records);
  return !leaves_forced_.contains(true) && replicas_ >= 3 && !views.empty() &&
         absl::c_all_of(views, [&](const auto& stored) {
           return !stored.second.Names(machine.id()) || stored.second.voters.size() >= 3;
         });
}

void Nemesis::CutForASpell(const std::vector<std::pair<size_t, size_t>>& links) {
  std::string names;
  for (const auto& [from, to] : links) {
    cluster_.network.Cut(from, to);
    if (cluster_.trace != nullptr) names += fmt::format(" m{}>m{}", from, to);
  }
  cluster_.Trace("cut:" + names);
  ForASpell([this, links, names] {
    cluster_.Trace("mended:" + names);
    for (const auto& [from, to] : links) cluster_.network.Mend(from, to);
  });
}

void Nemesis::Isolate(Machine& machine) {
  std::vector<std::pair<size_t, size_t>> links;
  for (size_t other = 0; other < cluster_.machines.size(); ++other) {
    links.insert(links.end(), {{machine.index(), other}, {other, machine.index()}});
  }
  CutForASpell(links);
}

void Nemesis::Partition(Machine&) {
  const uint64_t sides = random_.Next();
  std::vector<std::pair<size_t, size_t>> links;
  for (size_t from = 0; from < cluster_.machines.size(); ++from) {
    for (size_t to = 0; to < cluster_.machines.size(); ++to) {
      if (((sides >> from ^ sides >> to) & 1) != 0) links.emplace_back(from, to);
    }
  }
  CutForASpell(links);
}

void Nemesis::CutPair(Machine& machine) {
  const size_t other = Anyone().index();
  CutForASpell({{machine.index(), other}, {other, machine.index()}});
}

void Nemesis::CutOneWay(Machine& machine) {
  const bool outward = random_.Chance(0.5);
  std::vector<std::pair<size_t, size_t>> links;
  for (size_t other = 0; other < cluster_.machines.size(); ++other) {
    if (!random_.Chance(0.6)) continue;
    links.emplace_back(outward ? machine.index() : other, outward ? other : machine.index());
  }
  CutForASpell(links);
}

void Nemesis::Reconnect(Machine& machine) {
  machine.Later({}, [&machine, address = Anyone().options.address] {
    machine.node()->OnLinkBroken(address);
  });
}

void Nemesis::LosePackets(Machine&) {
  cluster_.network.behaviour.loss = random_.Fraction() * 0.4;
  ForASpell([this] { cluster_.network.behaviour.loss = calm_network_.loss; });
}

void Nemesis::DelayPackets(Machine&) {
  NetworkBehaviour& network = cluster_.network.behaviour;
  network.longest_delay = random_.Between(milliseconds(1), milliseconds(50));
  network.stragglers = random_.Fraction() * 0.2;
  ForASpell([this, &network] {
    network.longest_delay = calm_network_.longest_delay;
    network.stragglers = calm_network_.stragglers;
  });
}

void Nemesis::Join(Machine&) {
  if (cluster_.machines.size() < kMostMachines) Restart(AddMachine());
}

void Nemesis::Change(Machine& machine, const v1::ChangeRequest& request) {
  if (machine.member() == nullptr) return;
  machine.Later(
      {}, [&machine, request] { machine.member()->Change(request, [](const absl::Status&) {}); });
}

void Nemesis::Reweigh(Machine& machine) {
  v1::ChangeRequest request;
  request.set_weight(0.1 + 2 * random_.Fraction());
  Change(machine, request);
}

void Nemesis::MoveShard(Machine& machine) {
  v1::ChangeRequest request;
  request.mutable_move()->set_shard(cluster_.partitioner.has_redis_slots() ? RedisSlotOf("k0")
                                                                           : random_.Below(12));
  request.mutable_move()->set_node_id(random_.Chance(0.2) ? 0 : Raw(Anyone().id()));
  Change(machine, request);
}

void Nemesis::SlowHandover(Machine& machine) {
  v1::ChangeRequest request;
  request.set_handover_bytes_per_second(random_.Chance(0.3) ? 0 : 1000 + random_.Below(10000));
  Change(machine, request);
}

// Forcing a view below three voters would make a wipe fatal, and leave a wrong clock unchecked.
void Nemesis::Leave(Machine& machine) {
  if (machine.member() == nullptr) return;
  told_to_leave_.insert(machine.index());
  const bool force = !wipes_ && wrong_clock_ == nullptr && random_.Chance(0.3);
  leaves_forced_.insert(force);
  machine.Later({},
                [&machine, force] { machine.member()->Leave(force, [](const absl::Status&) {}); });
}

}  // namespace chord::sim
