#include "tools/plan/schemes.h"

#include <numeric>

#include "tools/plan/model.h"

namespace chord {
namespace {

// A plain ring's result is mostly luck, so it is the mean of many.
constexpr int kPlainRings = 200;

NodeId NodeAt(size_t index) { return NodeId{index + 1}; }

class Planner {
 public:
  Planner(const std::vector<std::string>& keys, const PlannedChange& change)
      : keys_(keys), change_(change) {
    std::tie(before_, after_) = Rings("hash");
    shares_before_ = before_.Shares();
    shares_after_ = after_.Shares();
    const Partitioner hash(before_.settings);
    for (const std::string& key : keys) hashes_.push_back(hash.IdOfKey(key));
    absl::c_sort(hashes_);
  }

  // A node has as many remainders as its weight, and the next distinct nodes hold the copies.
  SchemeResult Modulo() const {
    uint32_t unit = 0;
    for (size_t i = 0; i < change_.before.size(); ++i)
      unit = std::gcd(unit, std::gcd(change_.before[i], change_.after[i]));
    const auto table_of = [&](const std::vector<uint32_t>& weights) {
      std::vector<std::pair<double, NodeId>> order;
      for (size_t i = 0; i < weights.size(); ++i) {
        for (uint32_t k = 0; k < weights[i] / unit; ++k)
          order.emplace_back((k + 0.5) / weights[i], NodeAt(i));
      }
      absl::c_sort(order);
      const size_t copies =
          std::min<size_t>(change_.replicas, weights.size() - absl::c_count(weights, 0U));
      std::vector<NodeList> table(order.size());
      for (size_t i = 0; i < order.size(); ++i) {
        for (size_t next = i; table[i].size() < copies; ++next) {
          const NodeId node = order[next % order.size()].second;
          if (!Contains(table[i], node)) table[i].push_back(node);
        }
      }
      return table;
    };
    const std::vector<NodeList> before = table_of(change_.before);
    const std::vector<NodeList> after = table_of(change_.after);
    Comparison comparison;
    for (const uint64_t hash : hashes_)
      comparison.Add(before[hash % before.size()], after[hash % after.size()], 1);
    return Conclude("modulo", comparison);
  }

  SchemeResult Balanced(const std::string& name, const std::string& partitioner) const {
    const auto [before, after] =
        partitioner == "hash" ? std::pair(before_, after_) : Rings(partitioner);
    const Partitioner placer(before.settings);
    std::vector<Id> ids;
    ids.reserve(keys_.size());
    for (const std::string& key : keys_) ids.push_back(Partitioner::HeadAt(placer.PositionOf(key)));
    absl::c_sort(ids);
    return Conclude(name, Compare(before, after, ids));
  }

  // With hashed tokens: one for each `unit` of weight.
  SchemeResult Hashed(const std::string& name, uint32_t unit, int rings) const {
    SchemeResult mean{name};
    Random random(1);
    for (int i = 0; i < rings; ++i) {
      ModelRing before{before_.settings};
      ModelRing after{before_.settings};
      for (size_t node = 0; node < change_.before.size(); ++node) {
        const NodeId seed{random.Next()};
        for (const auto& [ring, weight] :
             {std::pair(&before, change_.before[node]), {&after, change_.after[node]}}) {
          if (weight == 0) continue;
          const std::vector<Id> tokens =
              HashedTokens(SpaceOf(ring->settings), seed, std::max((weight + unit / 2) / unit, 1U));
          ring->nodes.Add()->set_id(Raw(NodeAt(node)));
          ring->nodes.rbegin()->mutable_tokens()->Assign(tokens.begin(), tokens.end());
        }
      }
      const SchemeResult one = Conclude(name, Compare(before, after, hashes_));
      for (const auto load : {&SchemeResult::imbalance_before, &SchemeResult::imbalance_after}) {
        (mean.*load).copies += (one.*load).copies / rings;
        (mean.*load).leads += (one.*load).leads / rings;
      }
      mean.keys_moved += one.keys_moved / rings;
      mean.copies_moved += one.copies_moved / rings;
    }
    return mean;
  }

  SchemeResult Ordered() const {
    ModelRing before = before_;
    before.settings.set_partitioner("ordered");
    std::vector<Range> ranges = {{.keys = keys_.size()}};
    CutAndArrange(before, ranges);
    ModelRing after = before;
    Change(after, change_.after);
    for (size_t i = 0; i < ranges.size(); ++i)
      ranges[i].shard = after.layout.shards(static_cast<int>(i));
    CutAndArrange(after, ranges);

    // Between any two bounds of either layout, all keys fare alike.
    std::map<std::string, uint64_t> bounds;
    for (const ModelRing* ring : {&before, &after}) {
      for (const v1::Shard& shard : ring->layout.shards()) bounds[shard.from()];
    }
    for (const std::string& key : keys_) ++std::prev(bounds.upper_bound(key))->second;
    std::vector<Range> stretches;
    for (const auto& [from, keys] : bounds) {
      stretches.push_back({.keys = keys});
      stretches.back().shard.set_from(from);
    }
    Comparison comparison;
    comparison.AddRing(before.Map(), after.Map(), stretches);
    return Conclude("ordered", comparison);
  }

 private:
  std::pair<ModelRing, ModelRing> Rings(const std::string& partitioner) const {
    ModelRing before;
    before.settings.set_bits(IdSpace::kMaxBits);
    before.settings.set_replicas(change_.replicas);
    before.settings.set_partitioner(partitioner);
    Change(before, change_.before);
    ModelRing after = before;
    Change(after, change_.after);
    return {std::move(before), std::move(after)};
  }

  // Joins come first, so that the last node never has to leave.
  static void Change(ModelRing& ring, const std::vector<uint32_t>& weights) {
    for (size_t i = 0; i < weights.size(); ++i) {
      if (weights[i] == 0) continue;
      Descriptor node;
      node.set_id(Raw(NodeAt(i)));
      CHORD_CHECK(ring.roster().Join(node, weights[i]).ok() &&
                  ring.roster().Resize(NodeAt(i), weights[i]).ok());
    }
    for (size_t i = 0; i < weights.size(); ++i) {
      if (weights[i] == 0) CHORD_CHECK(ring.roster().StartLeave(NodeAt(i), true).ok());
    }
  }

  void CutAndArrange(ModelRing& ring, std::vector<Range>& ranges) const {
    const uint64_t size = RangeSize(ranges, ring.roster().Active());
    uint32_t last_number = 0;
    auto key = keys_.begin();
    for (const Range& range : std::exchange(ranges, {})) {
      RangeCutter cutter(range, IsOversized(range, size) ? size : UINT64_MAX, last_number);
      for (uint64_t i = 0; i < range.keys; ++i) cutter.Add(*key++);
      absl::c_copy(cutter.parts(), std::back_inserter(ranges));
    }
    ring.Arrange(ranges);
  }

  // `heads` are those of the keys' positions, ascending.
  static Comparison Compare(const ModelRing& before, const ModelRing& after,
                            const std::vector<uint64_t>& heads) {
    const auto rank = [&](const Position& position) {
      return position < kLocalSpace ? absl::c_lower_bound(heads, Partitioner::HeadAt(position))
                                    : heads.end();
    };
    Comparison comparison;
    const RingMap new_ring = after.Map();
    before.Map().ForEachStretch(Arc::UserKeys(), [&](const Arc& stretch, const NodeList& old) {
      new_ring.ForEachStretch(stretch, [&](const Arc& part, const NodeList& now) {
        comparison.Add(old, now, static_cast<double>(rank(part.end) - rank(part.begin)));
      });
    });
    return comparison;
  }

  SchemeResult Conclude(const std::string& name, const Comparison& comparison) const {
    return {name, comparison.ImbalanceBefore(shares_before_),
            comparison.ImbalanceAfter(shares_after_), comparison.keys_moved(),
            comparison.copies_moved()};
  }

  const std::vector<std::string>& keys_;
  const PlannedChange& change_;
  std::vector<uint64_t> hashes_;
  ModelRing before_;
  ModelRing after_;
  std::map<NodeId, Load> shares_before_;
  std::map<NodeId, Load> shares_after_;
};

}  // namespace

std::vector<SchemeResult> CompareSchemes(const std::vector<std::string>& keys,
                                         const PlannedChange& change) {
  uint32_t lightest = UINT32_MAX;
  for (const auto* weights : {&change.before, &change.after}) {
    for (const uint32_t weight : *weights)
      lightest = weight == 0 ? lightest : std::min(lightest, weight);
  }
  const Planner planner(keys, change);
  const std::string buckets = "buckets:" + std::to_string(change.buckets);
  return {planner.Modulo(),
          planner.Balanced(buckets, buckets),
          planner.Balanced("slots", "slots"),
          planner.Hashed("ring", lightest, kPlainRings),
          planner.Hashed("hashed-vnodes", 1, 1),
          planner.Balanced("vnodes", "hash"),
          planner.Ordered()};
}

}  // namespace chord
