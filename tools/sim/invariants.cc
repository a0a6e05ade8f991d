#include "tools/sim/invariants.h"

#include "absl/strings/escaping.h"
#include "fmt/core.h"

namespace chord::sim {

std::string Describe(PositionView position) {
  return absl::BytesToHexString(std::string(position.substr(0, 4)));
}

std::string Describe(const Cluster& cluster, const Fragment& fragment) {
  const View& view = fragment.view;
  std::string text = fmt::format("[{}, {}) term {}, view {}.{}", Describe(fragment.arc.begin),
                                 Describe(fragment.arc.end), fragment.term, view.stamp.term(),
                                 view.stamp.raw() & Stamp::kMaxSeq);
  for (const NodeId voter : view.voters) text += " " + cluster.NameOf(voter);
  for (const NodeId learner : view.learners) text += " +" + cluster.NameOf(learner);
  return text;
}

Invariants::Invariants(Cluster& cluster) : cluster_(cluster), durability_(cluster) {
  cluster.after_turn.emplace_back([this](Machine& machine) { Check(machine); });
}

void Invariants::Check(Machine& machine) {
  if (machine.member() == nullptr) return;
  Watched& watched = watched_[machine.index()];
  if (std::exchange(watched.run, machine.run()) != machine.run()) watched = {.run = machine.run()};
  if (std::exchange(watched.lsn, machine.store().written()) == machine.store().written()) return;

  const IntervalMap<Fragment>& fragments = machine.member()->replicator().fragments();
  std::vector<Seen> now;
  now.reserve(fragments.size());
  bool led_change = false;
  auto before = watched.fragments.begin();
  for (size_t i = 0; i < fragments.size(); ++i) {
    const Fragment& fragment = fragments[i];
    now.push_back({fragment.arc, fragment.term, fragment.view.stamp, fragment.leader() != nullptr,
                   fragment.view.Names(machine.id())});
    bool changed = watched.fragments.empty();
    for (; before != watched.fragments.end(); ++before) {
      if (before->term > fragment.term) {
        cluster_.Fail(fmt::format("m{}'s term went back from {}: {}", machine.index(), before->term,
                                  Describe(cluster_, fragment)));
      }
      if (before->named && !now.back().named) durability_.OnDrop(machine, fragment);
      changed = changed || before->term != fragment.term || before->stamp != fragment.view.stamp ||
                before->leads != now.back().leads;
      if (before->arc.end >= fragment.arc.end) break;
    }
    if (before != watched.fragments.end() && before->arc.end == fragment.arc.end) ++before;
    if (!changed) continue;
    if (cluster_.trace != nullptr) {
      cluster_.Trace(fmt::format("m{} {} {}", machine.index(), now.back().leads ? "leads" : "has",
                                 Describe(cluster_, fragment)));
    }
    if (now.back().leads) {
      CheckLeader(machine, fragment);
      durability_.OnView(fragment);
    }
    CheckView(fragment);
    led_change = led_change || now.back().leads;
  }
  watched.fragments = std::move(now);
  if (led_change && on_view_change) on_view_change(machine);
}

// A point has at most one leader in a term, and a restart ends that leadership for good.
void Invariants::CheckLeader(Machine& machine, const Fragment& fragment) {
  bool known = false;
  for (auto [it, end] = reigns_.equal_range(fragment.term); it != end; ++it) {
    const Reign& reign = it->second;
    if (!reign.arc.Overlaps(fragment.arc)) continue;
    known = known || reign.arc.Covers(fragment.arc);
    if (reign.leader != machine.id() || reign.run != machine.run()) {
      cluster_.Fail(fmt::format("two leaders in one term: {} and m{}, of {}",
                                cluster_.NameOf(reign.leader), machine.index(),
                                Describe(cluster_, fragment)));
    }
  }
  if (!known) reigns_.emplace(fragment.term, Reign{fragment.arc, machine.id(), machine.run()});
}

// A stamp names one view of a point, which names each node once and isn't from the future.
void Invariants::CheckView(const Fragment& fragment) {
  const View& view = fragment.view;
  if (view.voters.empty()) return;
  std::set<NodeId> named(view.voters.begin(), view.voters.end());
  named.insert(view.learners.begin(), view.learners.end());
  if (named.size() != view.voters.size() + view.learners.size() ||
      view.stamp.term() > fragment.term) {
    cluster_.Fail("a malformed view: " + Describe(cluster_, fragment));
  }
  for (auto [it, end] = views_.equal_range(view.stamp); it != end; ++it) {
    if (!it->second.arc.Overlaps(fragment.arc)) continue;
    if (it->second.view != view) {
      cluster_.Fail("two views with one stamp: " + Describe(cluster_, fragment));
    }
    if (it->second.arc.Covers(fragment.arc)) return;
  }
  views_.emplace(view.stamp, KnownView{fragment.arc, view});
}

}  // namespace chord::sim
