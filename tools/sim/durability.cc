#include "tools/sim/durability.h"

#include "chord/peer/stored.pb.h"
#include "fmt/core.h"
#include "tools/sim/invariants.h"

namespace chord::sim {

std::multimap<Position, View, std::less<>> StoredViews(const RecordSet& records) {
  std::multimap<Position, View, std::less<>> views;
  const Position prefix = LocalPosition("arc/");
  for (auto it = records.lower_bound(prefix);
       it != records.end() && it->position().starts_with(prefix); ++it) {
    peer::StoredFragment stored;
    CHORD_CHECK(stored.ParseFromString(std::string(it->value())));
    views.emplace(it->position().substr(prefix.size()), Decode(stored.view()));
  }
  return views;
}

Durability::Durability(Cluster& cluster) : cluster_(cluster) {
  cluster.on_put = [this](Machine& machine, const Record& record) { OnPut(machine, record); };
  cluster.on_acknowledged = [this](PositionView at, Stamp stamp) { OnAcknowledged(at, stamp); };
}

void Durability::OnAcknowledged(PositionView position, Stamp stamp) {
  auto& [key, highest] = *acknowledged_.try_emplace(Position(position)).first;
  if (stamp <= highest) return;
  highest = stamp;
  for (Machine& machine : cluster_.machines) {
    if (machine.member() == nullptr) continue;
    const Fragment& fragment = machine.member()->replicator().fragments().At(position);
    if (fragment.leader() != nullptr) CheckHeld(fragment, key, stamp);
  }
}

void Durability::OnView(const Fragment& led) {
  for (auto it = acknowledged_.lower_bound(led.arc.begin);
       it != acknowledged_.end() && it->first < led.arc.end; ++it) {
    CheckHeld(led, it->first, it->second);
  }
}

void Durability::CheckHeld(const Fragment& led, const Position& position, Stamp stamp) {
  if (deleted_[position] > stamp) return;
  bool superseded = false;
  const bool quorum_lacks = led.view.HasQuorum([&](NodeId voter) {
    const Disk* disk = cluster_.DiskOf(voter);
    if (disk == nullptr) return false;
    const auto copy = disk->records.find(position);
    return copy == disk->records.end() || copy->stamp() < stamp;
  });
  if (!quorum_lacks) return;
  // A leader that has been deposed without knowing it can do no harm with its view.
  for (const Machine& machine : cluster_.machines) {
    const auto views = StoredViews(machine.disk.records);
    const auto after = views.upper_bound(position);
    superseded =
        superseded || (after != views.begin() && std::prev(after)->second.stamp > led.view.stamp);
  }
  if (superseded) return;
  cluster_.Fail(fmt::format("a quorum lacks the acknowledged record at {}, in {}",
                            Describe(position), Describe(cluster_, led)));
}

void Durability::OnDrop(const Machine& machine, const Fragment& dropped) {
  const auto has_view = [&](NodeId voter) {
    const Disk* disk = cluster_.DiskOf(voter);
    if (disk == nullptr) return true;
    const auto views = StoredViews(disk->records);
    const auto after = views.upper_bound(dropped.arc.begin);
    if (after == views.begin()) return false;
    const View& stored = std::prev(after)->second;
    return stored.stamp >= dropped.view.stamp || stored.voters.empty();
  };
  if (dropped.view.voters.empty() || dropped.view.HasQuorum(has_view)) return;
  cluster_.Fail(fmt::format("m{} dropped an arc for a view that is on no quorum: {}",
                            machine.index(), Describe(cluster_, dropped)));
}

void Durability::OnPut(Machine& machine, const Record& record) {
  if (record.live() || record.position() >= kLocalSpace) return;
  Stamp& deleted = deleted_[Position(record.position())];
  deleted = std::max(deleted, record.stamp());
  if (record.kind() != Record::Kind::kAbsent) return;
  const Fragment& fragment = machine.member()->replicator().fragments().At(record.position());
  if (fragment.leader() == nullptr) return;
  const Stamp purged = machine.store().records().find(record)->stamp();
  for (const Progress& member : fragment.leader()->members) {
    const Disk* disk = cluster_.DiskOf(member.node);
    if (disk == nullptr) continue;
    const auto copy = disk->records.find(record);
    if (copy != disk->records.end() && copy->live() && copy->stamp() < purged) {
      cluster_.Fail(fmt::format("the tombstone at {} was purged while {} has an older value, in {}",
                                Describe(record.position()), cluster_.NameOf(member.node),
                                Describe(cluster_, fragment)));
    }
  }
}

}  // namespace chord::sim
