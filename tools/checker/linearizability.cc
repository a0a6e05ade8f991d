#include "tools/checker/linearizability.h"

#include <algorithm>
#include <deque>
#include <limits>
#include <map>
#include <tuple>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"

namespace chord {
namespace {

using Kind = HistoryOp::Kind;
using Result = HistoryOp::Result;

// A value that some operation can tell from others, or one of these two.
using State = int32_t;
constexpr State kMissing = -1;
constexpr State kUnseen = -2;

// Numbers the values of one key. All values that no operation ever reads or compares with are
// alike, and so is whatever is appended to them, unless they begin a value that is.
class Values {
 public:
  explicit Values(const std::vector<const HistoryOp*>& ops) {
    for (const HistoryOp* op : ops) {
      const HistoryOp::Value& seen = op->kind == Kind::kRead ? op->value : op->expected;
      if (seen) seen_.emplace_back(*seen);
      appends_ = appends_ || op->kind == Kind::kAppend;
    }
    absl::c_sort(seen_);
  }

  State Of(const HistoryOp::Value& value) { return value ? OfText(*value) : kMissing; }

  State Append(State state, const std::string& suffix) {
    if (state == kUnseen) return kUnseen;
    return OfText(state == kMissing ? suffix : std::string(texts_[state]) + suffix);
  }

 private:
  State OfText(std::string_view text) {
    const auto seen = absl::c_lower_bound(seen_, text);
    if (seen == seen_.end() || !(appends_ ? seen->starts_with(text) : *seen == text))
      return kUnseen;
    const auto [entry, is_new] =
        states_.try_emplace(seen->substr(0, text.size()), static_cast<State>(texts_.size()));
    if (is_new) texts_.push_back(entry->first);
    return entry->second;
  }

  bool appends_ = false;
  std::vector<std::string_view> seen_;
  std::vector<std::string_view> texts_;
  absl::flat_hash_map<std::string_view, State> states_;
};

struct Step {
  const HistoryOp* op = nullptr;
  State value = kMissing;
  State expected = kMissing;
  bool optional = false;
  bool self_limiting = false;  // It swaps out a value that can't come back.
  int64_t end = 0;

  bool observes_only() const { return op->kind == Kind::kRead || op->result == Result::kUnmet; }
};

// Sorted numbers: of the pending steps that have taken effect, or of the kinds of optional ones.
using Numbers = absl::InlinedVector<uint32_t, 6>;

void Insert(Numbers& numbers, uint32_t number) {
  numbers.insert(absl::c_upper_bound(numbers, number), number);
}

// The ways in which things may have gone so far. Of two that differ only in the optional steps
// that they have spent, one that has spent a subset can do all that the other can.
class Worlds {
 public:
  struct World {
    State state = kMissing;
    Numbers done;
    Numbers spent;
  };

  // Returns whether it adds a possibility.
  bool Add(const World& world) {
    std::vector<Numbers>& least = spent_[{world.state, world.done}];
    if (absl::c_any_of(least, [&](const Numbers& n) { return absl::c_includes(world.spent, n); })) {
      return false;
    }
    std::erase_if(least, [&](const Numbers& n) { return absl::c_includes(n, world.spent); });
    least.push_back(world.spent);
    return true;
  }

  std::deque<World> List() const {
    std::deque<World> worlds;
    for (const auto& [key, least] : spent_) {
      for (const Numbers& spent : least) worlds.push_back({key.first, key.second, spent});
    }
    return worlds;
  }

 private:
  absl::flat_hash_map<std::pair<State, Numbers>, std::vector<Numbers>> spent_;
};

class KeyChecker {
 public:
  KeyChecker(const std::vector<const HistoryOp*>& ops, const HistoryOp::Value& initial)
      : values_(ops), worlds_({{.state = values_.Of(initial)}}) {
    for (const HistoryOp* op : ops) {
      if (op->kind == Kind::kRead && op->result != Result::kOk) continue;
      steps_.push_back({.op = op,
                        .value = op->kind == Kind::kAppend ? kUnseen : values_.Of(op->value),
                        .expected = values_.Of(op->expected),
                        .optional = op->result == Result::kUnknown,
                        .end = op->end});
    }
    PinObservedWrites();
  }

  // The first operation whose result can't be explained.
  const HistoryOp* Run() {
    std::vector<std::tuple<int64_t, bool, uint32_t>> events;  // At one time, starts go first.
    for (uint32_t i = 0; i < steps_.size(); ++i) {
      events.emplace_back(steps_[i].op->start, false, i);
      if (!steps_[i].optional) events.emplace_back(steps_[i].end, true, i);
    }
    absl::c_sort(events);
    for (const auto& [time, is_end, index] : events) {
      if (!is_end) {
        Begin(index);
      } else if (!End(index)) {
        return steps_[index].op;
      }
    }
    return nullptr;
  }

 private:
  using World = Worlds::World;
  // Optional steps with the same effect, which can stand in for each other.
  struct OptionalKind {
    uint32_t step = 0;
    int64_t begun = 0;
  };

  // An unknown write whose value was seen, and can have no other source, did happen by then.
  void PinObservedWrites() {
    absl::flat_hash_map<State, int> sources = {{worlds_[0].state, 1}};
    absl::flat_hash_map<State, int64_t> first_seen;
    for (const Step& step : steps_) {
      if (step.op->kind == Kind::kAppend) return;
      if (!step.observes_only()) ++sources[step.value];
      if (step.op->result != Result::kOk ||
          (step.op->kind != Kind::kRead && step.op->kind != Kind::kSwap))
        continue;
      const State seen = step.op->kind == Kind::kRead ? step.value : step.expected;
      int64_t& first = first_seen.try_emplace(seen, step.end).first->second;
      first = std::min(first, step.end);
    }
    for (Step& step : steps_) {
      step.self_limiting = step.optional && step.expected >= 0 && sources[step.expected] == 1;
      if (!step.optional || step.value < 0 || sources[step.value] != 1) continue;
      const auto seen = first_seen.find(step.value);
      if (seen == first_seen.end() || seen->second < step.op->start) continue;
      step.optional = false;
      step.end = seen->second;
    }
  }

  std::optional<State> Apply(const Step& step, State state) {
    const bool met = step.op->result != Result::kUnmet;
    switch (step.op->kind) {
      case Kind::kRead:
        return state == step.value ? std::optional(state) : std::nullopt;
      case Kind::kWrite:
        return step.value;
      case Kind::kSwap:
        if ((state == step.expected) != met) return std::nullopt;
        return met ? step.value : state;
      case Kind::kDelete:
        return (state != kMissing) == met ? std::optional(kMissing) : std::nullopt;
      case Kind::kAppend:
        return values_.Append(state, *step.op->value);
    }
    return std::nullopt;
  }

  void Begin(uint32_t index) {
    const Step& step = steps_[index];
    if (!step.optional) return pending_.push_back(index);
    std::vector<OptionalKind>& kinds =
        step.op->kind == Kind::kSwap ? optional_swaps_[step.expected] : optional_others_;
    auto kind = absl::c_find_if(kinds, [&](const OptionalKind& known) {
      const Step& other = steps_[known.step];
      return other.op->kind == step.op->kind && other.value == step.value &&
             (step.op->kind != Kind::kAppend || other.op->value == step.op->value);
    });
    if (kind == kinds.end()) kind = kinds.insert(kinds.end(), {.step = index});
    ++kind->begun;
  }

  // It never hurts to let an observation take effect as soon as it can.
  void Observe(World& world) {
    for (const uint32_t index : pending_) {
      if (steps_[index].observes_only() && !absl::c_binary_search(world.done, index) &&
          Apply(steps_[index], world.state)) {
        Insert(world.done, index);
      }
    }
  }

  template <typename Visit>
  void ForEachNext(const World& world, Visit visit) {
    const auto take = [&](uint32_t index, Numbers World::* list) {
      const std::optional<State> state = Apply(steps_[index], world.state);
      if (!state) return;
      World next{*state, world.done, world.spent};
      if (list == &World::done || !steps_[index].self_limiting) Insert(next.*list, index);
      visit(std::move(next));
    };
    for (const uint32_t index : pending_) {
      if (!steps_[index].observes_only() && !absl::c_binary_search(world.done, index)) {
        take(index, &World::done);
      }
    }
    const auto take_optional = [&](const std::vector<OptionalKind>& kinds) {
      for (const OptionalKind& kind : kinds) {
        if (absl::c_count(world.spent, kind.step) < kind.begun) take(kind.step, &World::spent);
      }
    };
    take_optional(optional_others_);
    const auto swaps = optional_swaps_.find(world.state);
    if (swaps != optional_swaps_.end()) take_optional(swaps->second);
  }

  // Takes steps only as far as it needs to get this one done; the rest can still come later.
  bool End(uint32_t index) {
    Worlds visited;
    Worlds reached;
    for (; !worlds_.empty(); worlds_.pop_front()) {
      World& world = worlds_.front();
      Observe(world);
      if (auto* const done = absl::c_find(world.done, index); done != world.done.end()) {
        world.done.erase(done);
        reached.Add(world);
      } else if (visited.Add(world)) {
        ForEachNext(world, [this](World next) { worlds_.push_back(std::move(next)); });
      }
    }
    std::erase(pending_, index);
    worlds_ = reached.List();
    return !worlds_.empty();
  }

  Values values_;
  std::deque<World> worlds_;
  std::vector<Step> steps_;
  std::vector<uint32_t> pending_;
  absl::flat_hash_map<State, std::vector<OptionalKind>> optional_swaps_;  // By what they expect.
  std::vector<OptionalKind> optional_others_;
};

Violation Explain(const HistoryOp& culprit, std::vector<const HistoryOp*> ops) {
  constexpr ptrdiff_t kMostContext = 24;
  std::erase_if(ops,
                [&](const HistoryOp* op) { return op == &culprit || op->start > culprit.end; });
  absl::c_stable_sort(ops, [](const auto* a, const auto* b) { return a->start < b->start; });
  Violation violation{.op = culprit};
  for (auto op = ops.end() - std::min(std::ssize(ops), kMostContext); op != ops.end(); ++op) {
    violation.context.push_back(**op);
  }
  return violation;
}

}  // namespace

std::optional<Violation> FindViolation(const History& history) {
  std::map<std::string_view, std::vector<const HistoryOp*>> by_key;
  for (const HistoryOp& op : history.ops) by_key[op.key].push_back(&op);
  for (const auto& [key, ops] : by_key) {
    if (const HistoryOp* culprit = KeyChecker(ops, history.initial).Run()) {
      return Explain(*culprit, ops);
    }
  }
  return std::nullopt;
}

std::string Describe(const Violation& violation) {
  std::string text = "not linearizable: no order of the operations explains\n  " +
                     Describe(violation.op) + "\nafter, or alongside:";
  for (const HistoryOp& op : violation.context) text += "\n  " + Describe(op);
  return text;
}

}  // namespace chord
