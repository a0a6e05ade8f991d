#include "node/ring/balancer.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>

#include "node/ring/ruler.h"
#include "node/ring/shares.h"

namespace chord {
namespace {

// Levelling starts at the first of each pair, and aims for the second.
constexpr Load kTooMuch{.copies = 1.035, .leads = 1.07};
constexpr Load kEnough{.copies = 1.02, .leads = 1.04};
// A join goes beyond its allowance only for this.
constexpr Load kFarTooMuch{.copies = 1.048, .leads = 1.096};

constexpr double kCopiesWeight = 4;
constexpr double kLeadsWeight = 1;
constexpr double kHeirWeight = 0.25;
// In a larger ring, a lost node's load spreads widely by chance alone.
constexpr size_t kMostNodesWithHeirs = 24;
// A node that holds nearly every key leaves no room for such wishes.
constexpr double kLargestShareWithHeirs = 0.65;

constexpr double kMostInherited = 0.17;

constexpr int kCandidates = 96;
constexpr size_t kFewestRelocated =
    8;  // With fewer, each is too much of the node to move on a whim.
constexpr int kMostStalls = 30;
constexpr double kJoinAllowance = 0.05;

// Every arc adds its length to some measures: each voter's copies, its leader's leads and, for each
// pair of nodes, what one would inherit from the other. This minimizes their squared errors. Since
// they are linear in a token's place, the best place within an arc is found directly.
class Balancer {
 public:
  Balancer(const BalancedRing& ring, const Descriptor* resized, size_t tokens)
      : ring_(ring), ruler_(ring.space, ring.buckets), random_(0) {
    std::vector<std::pair<Id, uint32_t>> sorted;
    for (const Descriptor* node : ring.nodes) {
      for (const Id id : node->tokens()) sorted.emplace_back(id, nodes_.size());
      nodes_.push_back(ClaimOf(*node));
      if (node == resized) nodes_.back().weight = 1.0 * tokens;
    }
    absl::c_sort(sorted);
    tokens_of_.resize(nodes_.size());
    for (const auto& [id, node] : sorted) Link(id, node, spots_.empty() ? 0 : spots_[0].previous);
    random_ = Random(sorted.size());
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

  void Resize(uint32_t node, size_t from, size_t to) {
    for (size_t count = from; count != to;) {
      count += count < to ? 1 : -1;
      Aim(node, 1.0 * count / to);
      from < to ? AddToken(node) : RemoveToken(node);
    }
    // A new node's tokens hold nothing yet, so moving them again is free.
    for (size_t round = 0; from == 0 && round < 10; ++round) {
      for (const uint32_t index : tokens_of_[node]) Slide(index);
      if (round >= 2 && Excess(kEnough).first <= 0) break;
      for (size_t i = 0; round >= 2 && round < 9 && i < to; ++i) Relocate(node);
    }
    moved_ = 0;
  }

  // Relieves the fullest node, again and again, until `allowance` of all keys has been moved.
  void Level(Load start, Load aim, double allowance) {
    Aim(0, 1);
    if (Excess(start).first <= 0 || Frozen()) return;
    for (double least = INFINITY, stalls = 0; stalls < kMostStalls;) {
      const auto [excess, node] = Excess(aim);
      if (excess <= 0) return;
      for (const uint32_t own : tokens_of_[node]) {
        if (moved_ >= allowance) return;
        Relieve(node, own);
        if (ExcessOf(node, aim) <= 0) break;
      }
      // Tokens in the wrong order can't be fixed by sliding them.
      if (ExcessOf(node, aim) > 0.9 * excess) {
        for (int i = 0; i < 4 && moved_ < allowance; ++i) Relocate(i % 2 == 0 ? Neediest() : node);
      }
      double total = 0;
      for (uint32_t other = 0; other < nodes_.size(); ++other)
        total += std::max(ExcessOf(other, aim), 0.0);
      stalls = total < least - 1e-4 ? 0 : stalls + 1;
      least = std::min(least, total);
    }
  }

  // The last resort. It gives up all other wishes, and takes each zone's total as it is.
  void Enforce() {
    heir_weight_ = 0;
    for (int tries = 0; tries < 3; ++tries) {
      std::map<ZoneId, std::pair<double, double>> held_and_due;
      for (uint32_t node = 0; node < nodes_.size(); ++node) {
        held_and_due[nodes_[node].zone].first += measures_[Copies(node)].value;
        held_and_due[nodes_[node].zone].second += shares_[node].copies;
      }
      for (uint32_t node = 0; node < nodes_.size(); ++node) {
        const auto [held, due] = held_and_due[nodes_[node].zone];
        if (!ring_.nodes[node]->zone().empty()) shares_[node].copies *= held / due;
      }
      Level(kFarTooMuch, kFarTooMuch, INFINITY);
    }
    heir_weight_ = kHeirWeight;
  }

  // Slides all tokens while some node would gain too much from another's loss.
  void SpreadHeirs() {
    const auto overloads_an_heir = [this] {
      for (size_t measure = 0; measure < 2 * nodes_.size(); ++measure) {
        const size_t first = measure - measure % nodes_.size();
        for (uint32_t heir = 0; heir < nodes_.size(); ++heir) {
          const Measure& m = measures_[Heir(measure, heir)];
          if (m.value - 2 * ruler_.grain() >
              std::max(kMostInherited * measures_[first + heir].target, 1.4 * m.target))
            return true;
        }
      }
      return false;
    };
    for (int pass = 0; pass < 8 && with_heirs_ && overloads_an_heir() && !Frozen(); ++pass) {
      for (uint32_t index = 0; index < spots_.size(); ++index) Slide(index);
    }
  }

  const Load& ShareOf(uint32_t node) const { return shares_[node]; }

  void Store() const {
    for (Descriptor* node : ring_.nodes) node->clear_tokens();
    for (const Spot& spot : spots_) {
      if (spot.node != kRemoved) ring_.nodes[spot.node]->add_tokens(spot.id);
    }
    for (Descriptor* node : ring_.nodes) absl::c_sort(*node->mutable_tokens());
  }

 private:
  static constexpr uint32_t kRemoved = UINT32_MAX;
  using Voters = absl::InlinedVector<uint32_t, 8>;  // And, in some rings, the next in line.

  // A token, and the arc that ends at it.
  struct Spot {
    Id id = 0;
    uint32_t node = 0;
    uint32_t previous = 0;
    uint32_t next = 0;
    Voters voters;
  };
  struct Measure {
    double value = 0;
    double target = 0;
    double weight = 0;
    // The change under consideration: a fixed part, and one for each unit of its length.
    double fixed = 0;
    double slope = 0;
    bool touched = false;
  };

  size_t Copies(uint32_t node) const { return node; }
  size_t Leads(uint32_t node) const { return nodes_.size() + node; }
  size_t Heir(size_t measure, uint32_t heir) const {
    return 2 * nodes_.size() + measure * nodes_.size() + heir;
  }

  // While a node gains or loses tokens, it should be at this part of its final share.
  void Aim(uint32_t node, double part) {
    for (double Load::*kind : {&Load::copies, &Load::leads}) {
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
        measures_[index].weight =
            (copies ? kCopiesWeight : kLeadsWeight) * (1 + 200 * excess) / (share * share);
        for (uint32_t heir = 0; with_heirs_ && heir < nodes_.size(); ++heir) {
          const double heirs_share = shares_[heir].*kind;
          measures_[Heir(index, heir)].weight = heir_weight_ / (share * heirs_share);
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

  bool Frozen() const {
    return !ring_.may_shift ||
           absl::c_any_of(ring_.nodes, [](auto* node) { return node->explicit_tokens(); });
  }

  double ExcessOf(uint32_t node, Load limit) const {
    const auto ratio = [this](size_t measure) {
      return (measures_[measure].value - ruler_.grain()) / measures_[measure].target;
    };
    return std::max(ratio(Copies(node)) - limit.copies, (ratio(Leads(node)) - limit.leads) / 2);
  }

  // The greatest, and whose it is.
  std::pair<double, uint32_t> Excess(Load limit) const {
    std::pair<double, uint32_t> most(-INFINITY, 0);
    for (uint32_t node = 0; node < nodes_.size(); ++node)
      most = std::max(most, {ExcessOf(node, limit), node});
    return most;
  }

  uint32_t Neediest() const {
    const auto lack = [this](uint32_t node) {
      return measures_[Copies(node)].target - measures_[Copies(node)].value;
    };
    uint32_t neediest = 0;
    for (uint32_t node = 1; node < nodes_.size(); ++node)
      neediest = lack(node) > lack(neediest) ? node : neediest;
    return neediest;
  }

  // Slides the tokens at the ends of what the node leads and holds through one of its own.
  void Relieve(uint32_t node, uint32_t own) {
    Slide(own);
    Slide(spots_[own].previous);
    uint32_t index = spots_[own].previous;
    while (index != own && spots_[index].node != node && Holds(spots_[index], node))
      index = spots_[index].previous;
    Slide(index);
  }

  bool Holds(const Spot& spot, uint32_t node) const {
    return static_cast<size_t>(absl::c_find(spot.voters, node) - spot.voters.begin()) <
           std::min(quota_.replicas, spot.voters.size());
  }

  void Relocate(uint32_t node) {
    if (tokens_of_[node].size() < kFewestRelocated) return;
    RemoveToken(node);
    AddToken(node);
  }

  // The ids in the arc, less its last.
  uint64_t Room(const Spot& spot) const {
    return ring_.space.Distance(spots_[spot.previous].id + 1, spot.id);
  }
  double Length(const Spot& spot) const { return ruler_.Length(spots_[spot.previous].id, spot.id); }

  uint32_t Link(Id id, uint32_t node, uint32_t after) {
    const auto index = static_cast<uint32_t>(spots_.size());
    const uint32_t next = spots_.empty() ? 0 : spots_[after].next;
    spots_.push_back({.id = id, .node = node, .previous = after, .next = next});
    spots_[after].next = spots_[next].previous = index;
    tokens_of_[node].push_back(index);
    return index;
  }

  // An arc's voters follow from its owner and the next arc's voters alone.
  Voters Prepend(uint32_t owner, const Voters& next) const {
    ReplicaPicker picker(listed_);
    picker.Take(nodes_[owner].zone);
    Voters voters = {owner};
    for (const uint32_t node : next) {
      if (node != owner && picker.Take(nodes_[node].zone)) voters.push_back(node);
    }
    return voters;
  }

  void Consider(const Voters& voters, double Measure::*part, double amount) {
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

  // Considers what follows for the arcs from `index` back, if the one after it had these voters.
  void Propagate(uint32_t index, Voters voters, bool apply) {
    for (size_t steps = 0; steps + 1 < spots_.size(); ++steps, index = spots_[index].previous) {
      Spot& spot = spots_[index];
      voters = Prepend(spot.node, voters);
      if (voters == spot.voters) return;
      Consider(spot.voters, &Measure::fixed, -Length(spot));
      Consider(voters, &Measure::fixed, Length(spot));
      if (apply) spot.voters = voters;
    }
  }

  // The best length for the change under consideration.
  double BestLength(double least, double most) const {
    double pull = 0;
    double stiffness = 1e-300;
    for (const size_t index : touched_) {
      const Measure& m = measures_[index];
      pull += m.weight * m.slope * (m.target - m.value - m.fixed);
      stiffness += m.weight * m.slope * m.slope;
    }
    return std::clamp(pull / stiffness, least, most);
  }

  // Ends the consideration, and returns how much the change adds to the error.
  double Conclude(double length, bool apply) {
    double cost = 0;
    for (const size_t index : touched_) {
      Measure& m = measures_[index];
      const double change = std::exchange(m.fixed, 0) + std::exchange(m.slope, 0) * length;
      cost += m.weight * change * (change + 2 * (m.value - m.target));
      if (apply) m.value += change;
      if (apply && index < nodes_.size()) moved_ += std::max(change, 0.0);
      m.touched = false;
    }
    touched_.clear();
    return cost;
  }

  void Recount() {
    for (Measure& measure : measures_) measure.value = 0;
    const auto live =
        absl::c_find_if(spots_, [](const Spot& spot) { return spot.node != kRemoved; });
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

  // The nearest id to `offset` into the arc that nobody holds.
  std::optional<Id> FreeId(const Spot& spot, double offset) const {
    const uint64_t room = Room(spot);
    if (room == 0) return std::nullopt;
    const uint64_t first = ruler_.Reach(spots_[spot.previous].id, offset, room) - 1;
    for (uint64_t tried = 0; tried < room; ++tried) {
      const Id id = ring_.space.Add(spots_[spot.previous].id, 1 + (first + tried) % room);
      if (!ring_.reserved.contains(id)) return id;
    }
    return std::nullopt;
  }

  Voters ConsiderToken(const Spot& spot, uint32_t node, bool apply) {
    Voters voters = Prepend(node, spot.voters);
    Consider(spot.voters, &Measure::slope, -1);
    Consider(voters, &Measure::slope, 1);
    Propagate(spot.previous, voters, apply);
    return voters;
  }

  // One of the arcs that the node holds.
  uint32_t Near(uint32_t node) {
    uint32_t index = tokens_of_[node][random_.Below(tokens_of_[node].size())];
    for (size_t back = random_.Below(quota_.replicas); back > 0; --back)
      index = spots_[index].previous;
    return index;
  }

  void AddToken(uint32_t node) {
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
    Voters voters = ConsiderToken(spots_[index], node, true);
    Spot& added = spots_[Link(id, node, spots_[index].previous)];
    added.voters = std::move(voters);
    Conclude(Length(added), true);
    if (tokens_of_[node].size() < kFewestRelocated) Recount();
  }

  double ConsiderRemoval(const Spot& spot, bool apply) {
    const Voters next = spots_[spot.next].voters;
    Consider(spot.voters, &Measure::fixed, -Length(spot));
    Consider(next, &Measure::fixed, Length(spot));
    Propagate(spot.previous, next, apply);
    return Conclude(0, apply);
  }

  void RemoveToken(uint32_t node) {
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

  // Moves a token toward one of its neighbours.
  void Slide(uint32_t index) {
    Spot& spot = spots_[index];
    const Spot& next = spots_[spot.next];
    if (spot.voters == next.voters) return;
    const auto consider = [&] {
      Consider(next.voters, &Measure::slope, -1);
      Consider(spot.voters, &Measure::slope, 1);
    };
    consider();
    const Id from = spots_[spot.previous].id;
    const double length = Length(spot);
    const double wanted = BestLength(-std::min(length / 2 + ruler_.grain(), length),
                                     Length(next) / 2 + ruler_.grain());
    const Id id = ring_.space.Add(
        from, ruler_.Reach(from, length + wanted, ring_.space.Distance(from + 1, next.id)));
    const double change = ruler_.Length(from, id) - length;
    if (Conclude(change, false) >= 0 || std::abs(change) < (length + Length(next)) / 200 ||
        ring_.reserved.contains(id))
      return;
    consider();
    Conclude(change, true);
    spot.id = id;
  }

  const BalancedRing& ring_;
  const Ruler ruler_;
  Random random_;
  std::vector<Claimant> nodes_;
  std::vector<Load> shares_;
  ZoneQuota quota_;
  ZoneQuota listed_;  // For the lists of voters.
  bool with_heirs_ = false;
  double heir_weight_ = kHeirWeight;
  std::vector<Spot> spots_;
  std::vector<std::vector<uint32_t>> tokens_of_;
  std::vector<Measure> measures_;
  double moved_ = 0;
  std::vector<size_t> touched_;
};

}  // namespace

void ResizeNode(const BalancedRing& ring, Descriptor& node, size_t tokens) {
  const auto index = static_cast<uint32_t>(absl::c_find(ring.nodes, &node) - ring.nodes.begin());
  Balancer balancer(ring, &node, tokens);
  balancer.Resize(index, node.tokens_size(), tokens);
  balancer.Enforce();
  balancer.Level(kTooMuch, kEnough,
                 node.tokens().empty() ? kJoinAllowance * balancer.ShareOf(index).copies : 1);
  balancer.Enforce();
  balancer.Store();
}

void LevelRing(const BalancedRing& ring) {
  if (ring.nodes.empty()) return;
  Balancer balancer(ring, nullptr, 0);
  balancer.SpreadHeirs();
  balancer.Level(kTooMuch, kEnough, 1);
  balancer.Enforce();
  balancer.Store();
}

}  // namespace chord
