#include "node/ring/token_model.h"

#include <algorithm>
#include <cmath>

namespace chord {
namespace {

constexpr double kCopiesWeight = 4;
constexpr double kLeadsWeight = 1;
constexpr double kHeirWeight = 0.25;
// In a larger ring, a lost node's load spreads widely by chance alone.
constexpr size_t kMostNodesWithHeirs = 24;
// A node that holds nearly every key leaves no room for such wishes.
constexpr double kLargestShareWithHeirs = 0.65;

constexpr double kMostInherited = 0.17;

constexpr int kCandidates = 96;
// With fewer, each is too much of the node to move on a whim.
constexpr size_t kFewestRelocated = 8;

}  // namespace

TokenModel::TokenModel(const BalancedRing& ring, const Descriptor* resized, size_t tokens,
                       Tactics tactics)
    : ring_(ring),
      ruler_(ring.space, ring.buckets),
      tactics_(tactics),
      frozen_(!ring.may_shift ||
              absl::c_any_of(ring.nodes, [](auto* node) { return node->explicit_tokens(); })),
      random_(0) {
  std::vector<std::pair<Id, uint32_t>> sorted;
  for (const Descriptor* node : ring.nodes) {
    for (const Id id : node->tokens()) sorted.emplace_back(id, nodes_.size());
    nodes_.push_back(ClaimOf(*node));
    if (node == resized) nodes_.back().weight = 1.0 * tokens;
  }
  absl::c_sort(sorted);
  tokens_of_.resize(nodes_.size());
  for (const auto& [id, node] : sorted) Link(id, node, spots_.empty() ? 0 : spots_[0].previous);
  random_ = Random(sorted.size() + tactics.seed);
  shares_ = FairShares(nodes_, ring.replicas);
  quota_ = QuotaOf(nodes_, ring.replicas);
  const bool zoned = absl::c_any_of(ring.nodes, [](auto* node) { return !node->zone().empty(); });
  with_heirs_ =
      nodes_.size() <= kMostNodesWithHeirs && absl::c_all_of(shares_, [](const Load& share) {
        return share.copies < kLargestShareWithHeirs;
      });
  listed_ = quota_;
  if (with_heirs_ && !zoned) listed_ = QuotaOf(nodes_, ring.replicas + 1);
  measures_.resize(2 * nodes_.size() * (with_heirs_ ? 1 + nodes_.size() : 1));
  Recount();
  Aim(0, 1);
}

void TokenModel::ReckonWithinZones() {
  if (absl::c_all_of(ring_.nodes, [](auto* node) { return node->zone().empty(); })) return;
  std::vector<double> held(nodes_.size());
  for (uint32_t node = 0; node < nodes_.size(); ++node) held[node] = measures_[Copies(node)].value;
  const std::vector<double> copies = SharesWithinZones(nodes_, held);
  for (uint32_t node = 0; node < nodes_.size(); ++node) {
    if (!ring_.nodes[node]->zone().empty()) shares_[node].copies = std::max(copies[node], 1e-9);
  }
}

bool TokenModel::OverloadsAnHeir() const {
  for (size_t measure = 0; with_heirs_ && measure < 2 * nodes_.size(); ++measure) {
    const size_t first = measure - measure % nodes_.size();
    for (uint32_t heir = 0; heir < nodes_.size(); ++heir) {
      const Measure& m = measures_[Heir(measure, heir)];
      if (m.value - 2 * ruler_.grain() >
          std::max(kMostInherited * measures_[first + heir].target, 1.4 * m.target))
        return true;
    }
  }
  return false;
}

void TokenModel::SlideAll() {
  for (uint32_t index = 0; index < spots_.size(); ++index) Slide(index);
}

void TokenModel::Aim(uint32_t node, double part) {
  for (double Load::* kind : {&Load::copies, &Load::leads}) {
    const bool copies = kind == &Load::copies;
    const double total = copies ? 1.0 * quota_.replicas : 1;
    const double own = std::min(shares_[node].*kind * part, 1.0);
    const double rest = total - shares_[node].*kind;
    for (uint32_t i = 0; i < nodes_.size(); ++i) {
      const double share = shares_[i].*kind;
      const size_t index = copies ? Copies(i) : Leads(i);
      measures_[index].target = i == node ? own : std::min(share * (total - own) / rest, 1.0);
      // Squares alone would let a few nodes drift, in a ring with many.
      const double excess =
          i == node ? 0
                    : std::clamp(measures_[index].value / measures_[index].target - 1, 0.0, 0.05);
      // What a node with a large share lacks falls on the few keys that it need not hold.
      const double scale =
          copies ? std::min(share, std::max(1 - share, tactics_.least_slack)) : share;
      measures_[index].weight =
          (copies ? kCopiesWeight : kLeadsWeight) * (1 + 200 * excess) / (scale * scale);
      for (uint32_t heir = 0; with_heirs_ && heir < nodes_.size(); ++heir) {
        const double heirs_share = shares_[heir].*kind;
        measures_[Heir(index, heir)].weight =
            (minds_heirs_ ? kHeirWeight : 0) / (share * heirs_share);
      }
    }
    for (uint32_t i = 0; with_heirs_ && i < nodes_.size(); ++i) {
      const size_t first = copies ? Copies(0) : Leads(0);
      const double lost = measures_[first + i].target;
      for (uint32_t heir = 0; heir < nodes_.size(); ++heir) {
        measures_[Heir(first + i, heir)].target =
            lost * measures_[first + heir].target / std::max(total - lost, 1e-9);
      }
    }
  }
}

double TokenModel::ExcessOf(uint32_t node, Load limit) const {
  const auto ratio = [this](size_t measure) {
    return (measures_[measure].value - ruler_.grain()) / measures_[measure].target;
  };
  return std::max(ratio(Copies(node)) - limit.copies, (ratio(Leads(node)) - limit.leads) / 2);
}

std::pair<double, uint32_t> TokenModel::Excess(Load limit) const {
  std::pair<double, uint32_t> most(-INFINITY, 0);
  for (uint32_t node = 0; node < nodes_.size(); ++node)
    most = std::max(most, {ExcessOf(node, limit), node});
  return most;
}

uint32_t TokenModel::Neediest() const {
  const auto lack = [this](uint32_t node) {
    return measures_[Copies(node)].target - measures_[Copies(node)].value;
  };
  uint32_t neediest = 0;
  for (uint32_t node = 1; node < nodes_.size(); ++node)
    neediest = lack(node) > lack(neediest) ? node : neediest;
  return neediest;
}

void TokenModel::AddToken(uint32_t node) {
  if (spots_.empty()) {
    Id id = ring_.space.max();
    while (ring_.reserved.contains(id)) --id;
    Link(id, node, 0);
    return Recount();
  }
  // Among equals, as on a ring of one node, the longest arc is halved.
  std::optional<std::tuple<double, uint32_t, Id>> best;
  const uint32_t fullest = Excess({1, 1}).second;
  const size_t start = random_.Below(spots_.size());
  for (size_t tries = 0; tries < std::min<size_t>(kCandidates, spots_.size()) || !best; ++tries) {
    CHORD_CHECK(tries < kCandidates + spots_.size());
    const bool sample = tries < kCandidates && spots_.size() > kCandidates;
    const uint32_t index = !sample ? (start + tries) % spots_.size()
                           : tries % 3 == 0 && !tokens_of_[fullest].empty()
                               ? Near(fullest)
                               : random_.Below(spots_.size());
    const Spot& spot = spots_[index];
    if (spot.node == kRemoved) continue;
    const double whole = Length(spot);
    const bool changes = ConsiderToken(spot, node, false) != spot.voters;
    const double length = changes ? BestLength(whole / 8, whole * 7 / 8) : whole / 2;
    const std::optional<Id> id = FreeId(spot, length);
    const double cost =
        Conclude(id ? ruler_.Length(spots_[spot.previous].id, *id) : 0, false) - 1e-6 * whole;
    if (id && (!best || cost < std::get<0>(*best))) best = {cost, index, *id};
  }
  const auto [cost, index, id] = *best;
  if (tactics_.takes_tokens > 0 && !frozen_ && random_.Chance(tactics_.takes_tokens) &&
      TakeToken(node, cost))
    return;
  Voters voters = ConsiderToken(spots_[index], node, true);
  Spot& added = spots_[Link(id, node, spots_[index].previous)];
  added.voters = std::move(voters);
  Conclude(Length(added), true);
  if (tokens_of_[node].size() < kFewestRelocated) Recount();
}

void TokenModel::RemoveToken(uint32_t node) {
  std::vector<uint32_t>& own = tokens_of_[node];
  std::optional<std::pair<double, uint32_t>> best;
  for (size_t tries = 0; tries < std::min<size_t>(kCandidates, own.size()); ++tries) {
    const uint32_t index = own[own.size() <= kCandidates ? tries : random_.Below(own.size())];
    const double cost = ConsiderRemoval(spots_[index], false);
    if (!best || cost < best->first) best = {cost, index};
  }
  Spot& spot = spots_[best->second];
  ConsiderRemoval(spot, true);
  spots_[spot.previous].next = spot.next;
  spots_[spot.next].previous = spot.previous;
  spot.node = kRemoved;
  std::erase(own, best->second);
  if (own.size() < kFewestRelocated) Recount();
}

void TokenModel::Relocate(uint32_t node) {
  if (tokens_of_[node].size() < kFewestRelocated) return;
  RemoveToken(node);
  AddToken(node);
}

void TokenModel::Slide(uint32_t index) {
  Spot& spot = spots_[index];
  const Spot& next = spots_[spot.next];
  if (spot.voters == next.voters) return;
  ConsiderSlide(spot);
  const Id from = spots_[spot.previous].id;
  const double length = Length(spot);
  const double wanted =
      BestLength(-std::min(length / 2 + ruler_.grain(), length), Length(next) / 2 + ruler_.grain());
  const Id id = ring_.space.Add(
      from, ruler_.Reach(from, length + wanted, ring_.space.Distance(from + 1, next.id)));
  const double change = ruler_.Length(from, id) - length;
  if (Conclude(change, false) >= 0 || std::abs(change) < (length + Length(next)) / 200 ||
      ring_.reserved.contains(id))
    return;
  SlideTo(spot, id);
}

void TokenModel::ConsiderSlide(const Spot& spot) {
  Consider(spots_[spot.next].voters, &Measure::slope, -1);
  Consider(spot.voters, &Measure::slope, 1);
}

void TokenModel::SlideTo(Spot& spot, Id id) {
  ConsiderSlide(spot);
  Conclude(ruler_.Length(spots_[spot.previous].id, id) - Length(spot), true);
  spot.id = id;
}

void TokenModel::TakeBackSlides(uint32_t node, Load limit) {
  for (Spot& spot : spots_) {
    if (spot.node == kRemoved || spot.node == node || spot.id == spot.first_id) continue;
    const Id from = spots_[spot.previous].id;
    const uint64_t way = ring_.space.Distance(from, spot.first_id);
    if (way == 0 || way >= ring_.space.Distance(from, spots_[spot.next].id)) continue;
    const Id slid_to = spot.id;
    SlideTo(spot, spot.first_id);
    if (Excess(limit).first > 0) SlideTo(spot, slid_to);
  }
}

void TokenModel::Relieve(uint32_t node, uint32_t own) {
  Slide(own);
  Slide(spots_[own].previous);
  uint32_t index = spots_[own].previous;
  while (index != own && spots_[index].node != node && Holds(spots_[index], node))
    index = spots_[index].previous;
  Slide(index);
}

TokenModel::Table TokenModel::Snapshot() const {
  Table table;
  for (const Spot& spot : spots_) {
    if (spot.node == kRemoved) continue;
    table.emplace_back(spot.id, spot.voters);
    table.back().second.resize(std::min(spot.voters.size(), quota_.replicas));
  }
  absl::c_sort(table);
  return table;
}

double TokenModel::MovedSince(const Table& before) const {
  const Table after = Snapshot();
  if (before.empty()) return 0;
  double moved = 0;
  Id from = std::max(before.back().first, after.back().first);
  for (size_t b = 0, a = 0; b < before.size() || a < after.size();) {
    const Id to = std::min(b < before.size() ? before[b].first : UINT64_MAX,
                           a < after.size() ? after[a].first : UINT64_MAX);
    for (const uint32_t voter : after[a % after.size()].second) {
      if (!absl::c_linear_search(before[b % before.size()].second, voter))
        moved += ruler_.Length(from, to);
    }
    b += b < before.size() && before[b].first == to ? 1 : 0;
    a += a < after.size() && after[a].first == to ? 1 : 0;
    from = to;
  }
  return moved;
}

void TokenModel::Store() const {
  for (Descriptor* node : ring_.nodes) node->clear_tokens();
  for (const Spot& spot : spots_) {
    if (spot.node != kRemoved) ring_.nodes[spot.node]->add_tokens(spot.id);
  }
  for (Descriptor* node : ring_.nodes) absl::c_sort(*node->mutable_tokens());
}

bool TokenModel::Holds(const Spot& spot, uint32_t node) const {
  return static_cast<size_t>(absl::c_find(spot.voters, node) - spot.voters.begin()) <
         std::min(quota_.replicas, spot.voters.size());
}

uint64_t TokenModel::Room(const Spot& spot) const {
  return ring_.space.Distance(spots_[spot.previous].id + 1, spot.id);
}

double TokenModel::Length(const Spot& spot) const {
  return ruler_.Length(spots_[spot.previous].id, spot.id);
}

uint32_t TokenModel::Link(Id id, uint32_t node, uint32_t after) {
  const auto index = static_cast<uint32_t>(spots_.size());
  const uint32_t next = spots_.empty() ? 0 : spots_[after].next;
  spots_.push_back({.id = id, .first_id = id, .node = node, .previous = after, .next = next});
  spots_[after].next = spots_[next].previous = index;
  tokens_of_[node].push_back(index);
  return index;
}

TokenModel::Voters TokenModel::Prepend(uint32_t owner, const Voters& next) const {
  ReplicaPicker picker(listed_);
  picker.Take(nodes_[owner].zone);
  Voters voters = {owner};
  for (const uint32_t node : next) {
    if (node != owner && picker.Take(nodes_[node].zone)) voters.push_back(node);
  }
  return voters;
}

void TokenModel::Consider(const Voters& voters, double Measure::* part, double amount) {
  work_ += voters.size();
  const auto add = [&](size_t index) {
    measures_[index].*part += amount;
    if (!std::exchange(measures_[index].touched, true)) touched_.push_back(index);
  };
  if (voters.empty()) return;
  add(Leads(voters[0]));
  if (with_heirs_ && voters.size() > 1) add(Heir(Leads(voters[0]), voters[1]));
  for (size_t i = 0; i < std::min(voters.size(), quota_.replicas); ++i) {
    add(Copies(voters[i]));
    if (voters.size() > quota_.replicas) add(Heir(Copies(voters[i]), voters.back()));
  }
}

void TokenModel::Propagate(uint32_t index, Voters voters, bool apply) {
  for (size_t steps = 0; steps + 1 < spots_.size(); ++steps, index = spots_[index].previous) {
    Spot& spot = spots_[index];
    voters = Prepend(spot.node, voters);
    if (voters == spot.voters) return;
    Consider(spot.voters, &Measure::fixed, -Length(spot));
    Consider(voters, &Measure::fixed, Length(spot));
    if (apply) spot.voters = voters;
  }
}

double TokenModel::BestLength(double least, double most) const {
  double pull = 0;
  double stiffness = 1e-300;
  for (const size_t index : touched_) {
    const Measure& m = measures_[index];
    pull += m.weight * m.slope * (m.target - m.value - m.fixed);
    stiffness += m.weight * m.slope * m.slope;
  }
  return std::clamp(pull / stiffness, least, most);
}

double TokenModel::Conclude(double length, bool apply) {
  double cost = 0;
  for (const size_t index : touched_) {
    Measure& m = measures_[index];
    const double change = std::exchange(m.fixed, 0) + std::exchange(m.slope, 0) * length;
    cost += m.weight * change * (change + 2 * (m.value - m.target));
    if (apply) m.value += change;
    if (apply && index < nodes_.size()) moved_ += std::max(change, 0.0);
    m.touched = false;
  }
  work_ += touched_.size();
  touched_.clear();
  return cost;
}

void TokenModel::Recount() {
  for (Measure& measure : measures_) measure.value = 0;
  const auto live = absl::c_find_if(spots_, [](const Spot& spot) { return spot.node != kRemoved; });
  if (live == spots_.end()) return;
  Voters voters;
  for (int lap = 0; lap < 2; ++lap) {
    Spot* spot = &*live;
    do {
      spot->voters = voters = Prepend(spot->node, voters);
      if (lap == 1) Consider(voters, &Measure::fixed, Length(*spot));
      spot = &spots_[spot->previous];
    } while (spot != &*live);
  }
  const double moved = moved_;
  Conclude(0, true);
  moved_ = moved;
}

std::optional<Id> TokenModel::FreeId(const Spot& spot, double offset) const {
  const uint64_t room = Room(spot);
  if (room == 0) return std::nullopt;
  const uint64_t first = ruler_.Reach(spots_[spot.previous].id, offset, room) - 1;
  for (uint64_t tried = 0; tried < room; ++tried) {
    const Id id = ring_.space.Add(spots_[spot.previous].id, 1 + (first + tried) % room);
    if (!ring_.reserved.contains(id)) return id;
  }
  return std::nullopt;
}

TokenModel::Voters TokenModel::ConsiderToken(const Spot& spot, uint32_t node, bool apply) {
  Voters voters = Prepend(node, spot.voters);
  Consider(spot.voters, &Measure::slope, -1);
  Consider(voters, &Measure::slope, 1);
  Propagate(spot.previous, voters, apply);
  return voters;
}

uint32_t TokenModel::Near(uint32_t node) {
  uint32_t index = tokens_of_[node][random_.Below(tokens_of_[node].size())];
  for (size_t back = random_.Below(quota_.replicas); back > 0; --back)
    index = spots_[index].previous;
  return index;
}

double TokenModel::ConsiderVoters(Spot& spot, const Voters& voters, bool apply) {
  Consider(spot.voters, &Measure::fixed, -Length(spot));
  Consider(voters, &Measure::fixed, Length(spot));
  Propagate(spot.previous, voters, apply);
  if (apply) spot.voters = voters;
  return Conclude(0, apply);
}

bool TokenModel::TakeToken(uint32_t node, double cost_to_beat) {
  std::optional<uint32_t> best;
  for (int tries = 0; tries < kCandidates; ++tries) {
    const auto index = static_cast<uint32_t>(random_.Below(spots_.size()));
    Spot& spot = spots_[index];
    if (spot.node == kRemoved || spot.node == node ||
        tokens_of_[spot.node].size() < kFewestRelocated)
      continue;
    if (const double cost = ConsiderTaking(spot, node, false); cost < cost_to_beat) {
      cost_to_beat = cost;
      best = index;
    }
  }
  if (!best) return false;
  const uint32_t giver = spots_[*best].node;
  const uint32_t halved = *absl::c_max_element(tokens_of_[giver], [&](uint32_t a, uint32_t b) {
    return std::pair(a != *best, Room(spots_[a])) < std::pair(b != *best, Room(spots_[b]));
  });
  const std::optional<Id> id = FreeId(spots_[halved], Length(spots_[halved]) / 2);
  if (!id) return false;
  const uint32_t added = Link(*id, giver, spots_[halved].previous);
  spots_[added].voters = spots_[halved].voters;
  ConsiderTaking(spots_[*best], node, true);
  spots_[*best].node = node;
  std::erase(tokens_of_[giver], *best);
  tokens_of_[node].push_back(*best);
  Recount();
  return true;
}

double TokenModel::ConsiderTaking(Spot& spot, uint32_t node, bool apply) {
  return ConsiderVoters(spot, Prepend(node, spots_[spot.next].voters), apply);
}

double TokenModel::ConsiderRemoval(Spot& spot, bool apply) {
  return ConsiderVoters(spot, Voters(spots_[spot.next].voters), apply);
}

}  // namespace chord
