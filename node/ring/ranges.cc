#include "node/ring/ranges.h"

#include <map>

#include "node/ring/shares.h"
#include "node/ring/token_table.h"

namespace chord {
namespace {

constexpr uint64_t kRangesPerNode = 16;
constexpr uint64_t kMostRanges = 8192;
constexpr uint64_t kFewestKeys = 4;

// Moving starts at the first, and aims for the second.
constexpr Load kTooSkewed{.copies = 1.2, .leads = 1.15};
constexpr Load kEvenEnough{.copies = 1.08, .leads = 1.06};
constexpr int kTokensTried = 8;
constexpr size_t kNodesTried = 8;

void MergeSmall(std::vector<Range>& ranges, uint64_t size) {
  const auto pin_of = [](const Range& range) {
    return range.shard.pinned() ? range.shard.node_id() : 0;
  };
  std::vector<Range> merged;
  for (Range& range : ranges) {
    Range* last = merged.empty() ? nullptr : &merged.back();
    if (last == nullptr || last->keys + range.keys >= size || pin_of(*last) != pin_of(range)) {
      merged.push_back(std::move(range));
      continue;
    }
    // The smaller part is the one that moves.
    if (range.keys > last->keys) {
      last->shard.set_id(range.shard.id());
      last->shard.set_node_id(range.shard.node_id());
    }
    last->keys += range.keys;
  }
  ranges = std::move(merged);
}

class Mover {
 public:
  Mover(const v1::RingSettings& ring, const std::vector<Descriptor*>& nodes,
        std::vector<Range>& ranges)
      : replicas_(ring.replicas()),
        nodes_(nodes),
        ranges_(ranges),
        table_(SpaceOf(ring)),
        loads_(nodes.size()) {
    std::vector<Claimant> claims;
    for (const Descriptor* node : nodes) {
      index_of_[IdOf(*node)] = claims.size();
      claims.push_back(ClaimOf(*node));
      table_.Add(*node);
    }
    shares_ = FairShares(claims, replicas_);
    // A range that names its node stays there when another takes a token just before its id.
    for (Range& range : ranges) {
      const Token owner = *table_.Successor(range.shard.id(), [](NodeId) { return true; });
      if (range.shard.node_id() != 0) continue;
      range.shard.set_id(owner.id);
      range.shard.set_node_id(Raw(owner.node));
    }
    for (const Range& range : ranges) total_ += static_cast<double>(range.keys);
    for (const Range& range : ranges)
      Shift(voters_.emplace_back(VotersAt(range.shard.id())), range.keys, 1);
  }

  void Run() {
    if (total_ == 0 || Excess(Fullest(kTooSkewed), kTooSkewed) <= 0) return;
    for (size_t moves = 0; moves < 2 * ranges_.size(); ++moves) {
      std::vector<size_t> order =
          ByRatio([this](size_t node) { return -Excess(node, kEvenEnough); });
      std::erase_if(order, [this](size_t node) { return Excess(node, kEvenEnough) <= 0; });
      if (absl::c_none_of(order, [this](size_t node) { return Relieve(node); })) return;
    }
  }

 private:
  using Voters = absl::InlinedVector<size_t, 4>;

  Voters VotersAt(Id id) const {
    Voters voters;
    for (const Token& token : table_.Replicas(id, replicas_, [](NodeId) { return true; })) {
      voters.push_back(index_of_.at(token.node));
    }
    return voters;
  }

  double Excess(size_t node, Load limit) const {
    return std::max(loads_[node].copies / shares_[node].copies - limit.copies,
                    loads_[node].leads / shares_[node].leads - limit.leads);
  }

  template <typename Rank>
  std::vector<size_t> ByRatio(Rank rank) const {
    std::vector<size_t> order(nodes_.size());
    absl::c_iota(order, 0);
    absl::c_stable_sort(order, [&](size_t a, size_t b) { return rank(a) < rank(b); });
    return order;
  }

  size_t Fullest(Load limit) const {
    return ByRatio([&](size_t node) { return -Excess(node, limit); }).front();
  }

  // Adds or takes away a range's keys. Returns how much that adds to the sum of squared loads.
  double Shift(const Voters& voters, uint64_t keys, double sign) {
    const double amount = sign * static_cast<double>(keys) / std::max(total_, 1.0);
    const auto add = [amount](double& load, double share) {
      load += amount;
      return amount * (2 * load - amount) / share;
    };
    double cost = 2 * add(loads_[voters[0]].leads, shares_[voters[0]].leads);
    for (const size_t node : voters) cost += add(loads_[node].copies, shares_[node].copies);
    return cost;
  }

  // Makes the best move of one of the node's ranges, if any helps.
  bool Relieve(size_t full) {
    std::vector<size_t> leaders =
        ByRatio([this](size_t n) { return loads_[n].leads / shares_[n].leads; });
    leaders.resize(std::min(leaders.size(), kNodesTried));
    std::vector<std::pair<Id, Voters>> places;
    for (const size_t leader : leaders) {
      const auto& tokens = nodes_[leader]->tokens();
      for (int i = 0; i < std::min(kTokensTried, tokens.size()); ++i) {
        const Id token = tokens[static_cast<int>(random_.Below(tokens.size()))];
        places.emplace_back(token, VotersAt(token));
      }
    }
    double best_gain = 0;
    std::pair<size_t, const std::pair<Id, Voters>*> best;
    for (size_t i = 0; i < ranges_.size(); ++i) {
      const uint64_t keys = ranges_[i].keys;
      if (ranges_[i].shard.pinned() || !absl::c_linear_search(voters_[i], full)) continue;
      const double lifted = Shift(voters_[i], keys, -1);
      for (const auto& place : places) {
        const double gain = -lifted - Shift(place.second, keys, 1);
        Shift(place.second, keys, -1);
        const auto copied = absl::c_count_if(
            place.second, [&](size_t n) { return !absl::c_linear_search(voters_[i], n); });
        // A move must be worth its data, or chance would keep finding some.
        const double net = gain - kPricePerCopy *
                                      (copied + (place.second[0] == voters_[i][0] ? 0.5 : 1.5)) *
                                      static_cast<double>(keys) / total_;
        if (net > best_gain) std::tie(best_gain, best) = std::pair(net, std::pair(i, &place));
      }
      Shift(voters_[i], keys, 1);
    }
    if (best.second == nullptr) return false;
    Range& range = ranges_[best.first];
    Shift(std::exchange(voters_[best.first], best.second->second), range.keys, -1);
    Shift(voters_[best.first], range.keys, 1);
    range.shard.set_id(best.second->first);
    range.shard.set_node_id(nodes_[voters_[best.first][0]]->id());
    return true;
  }

  static constexpr double kPricePerCopy = 0.03;

  const size_t replicas_;
  const std::vector<Descriptor*>& nodes_;
  std::vector<Range>& ranges_;
  TokenTable table_;
  Random random_{1};
  std::map<NodeId, size_t> index_of_;
  std::vector<Load> shares_;
  std::vector<Load> loads_;
  std::vector<Voters> voters_;  // Of each range.
  double total_ = 0;
};

}  // namespace

std::vector<Range> RangesOf(const v1::Layout& layout) {
  std::vector<Range> ranges;
  for (const v1::Shard& shard : layout.shards()) ranges.push_back({shard});
  if (ranges.empty()) ranges.emplace_back();
  return ranges;
}

uint64_t RangeSize(const std::vector<Range>& ranges, const std::vector<Descriptor*>& nodes) {
  uint64_t keys = 0;
  for (const Range& range : ranges) keys += range.keys;
  uint64_t weight = 0;
  uint64_t lightest = UINT64_MAX;
  for (const Descriptor* node : nodes) {
    weight += node->tokens_size();
    lightest = std::min<uint64_t>(lightest, node->tokens_size());
  }
  return std::max(kFewestKeys,
                  keys / std::clamp<uint64_t>(kRangesPerNode * weight / lightest, 1, kMostRanges));
}

RangeCutter::RangeCutter(const Range& range, uint64_t size, uint32_t& last_number)
    : parts_wanted_(std::max<uint64_t>(range.keys / size, 1)),
      last_number_(last_number),
      parts_({{range.shard}}) {
  part_size_ = std::max<uint64_t>(range.keys / parts_wanted_, 1);
}

void RangeCutter::Add(std::string_view key) {
  constexpr size_t kLongestBound = 1024;  // Every node and client keeps all of them.
  if (parts_.back().keys >= part_size_ && parts_.size() < parts_wanted_) {
    // The shortest that tells this key from the last.
    const size_t length = std::ranges::mismatch(last_key_, key).in2 - key.begin() + 1;
    if (length <= kLongestBound) {
      v1::Shard shard = parts_.back().shard;
      shard.set_number(++last_number_);
      shard.set_from(std::string(key.substr(0, length)));
      parts_.push_back({std::move(shard)});
    }
  }
  ++parts_.back().keys;
  last_key_ = key;
}

void ArrangeRanges(const v1::RingSettings& ring, const std::vector<Descriptor*>& nodes,
                   std::vector<Range>& ranges) {
  MergeSmall(ranges, RangeSize(ranges, nodes));
  Mover(ring, nodes, ranges).Run();
}

}  // namespace chord
