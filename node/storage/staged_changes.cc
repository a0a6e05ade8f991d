#include "node/storage/staged_changes.h"

#include <algorithm>

namespace chord {
namespace {

using Change = StagedChanges::Change;

bool Before(const Change& a, const Change& b) {
  return a.head != b.head ? a.head < b.head : a.record.position() < b.record.position();
}

bool Same(const Change& a, const Change& b) {
  return a.head == b.head && a.record.position() == b.record.position();
}

}  // namespace

StagedChanges::Run StagedChanges::Sort(std::vector<Record> changes) {
  constexpr size_t kLookAhead = 16;
  // The index puts the last change of a position first.
  std::vector<std::pair<uint64_t, size_t>> order;
  order.reserve(changes.size());
  for (size_t i = 0; i < changes.size(); ++i) {
    changes[std::min(i + kLookAhead, changes.size() - 1)].Prefetch(1);
    order.emplace_back(Head(changes[i].position()), i);
  }
  std::sort(order.begin(), order.end(), [&](const auto& a, const auto& b) {
    if (a.first != b.first) return a.first < b.first;
    const auto by_position = changes[a.second].position() <=> changes[b.second].position();
    return std::is_neq(by_position) ? std::is_lt(by_position) : a.second > b.second;
  });
  Run run;
  run.reserve(order.size());
  for (const auto& [head, index] : order) {
    Change change{head, std::move(changes[index])};
    if (run.empty() || !Same(run.back(), change)) run.push_back(std::move(change));
  }
  return run;
}

void StagedChanges::Add(Run newest) {
  runs_.push_back(std::move(newest));
  while (runs_.size() > 1 && runs_[runs_.size() - 2].size() <= 2 * runs_.back().size())
    MergeLastTwo();
}

StagedChanges::Run StagedChanges::TakeAll() {
  while (runs_.size() > 1) MergeLastTwo();
  return runs_.empty() ? Run() : std::move(std::exchange(runs_, {}).front());
}

void StagedChanges::MergeLastTwo() {
  Run newer = std::move(runs_.back());
  runs_.pop_back();
  Run older = std::exchange(runs_.back(), {});
  runs_.back().reserve(older.size() + newer.size());
  // Of two that are equal, this takes the one from the first range.
  std::set_union(std::move_iterator(newer.begin()), std::move_iterator(newer.end()),
                 std::move_iterator(older.begin()), std::move_iterator(older.end()),
                 std::back_inserter(runs_.back()), Before);
}

StagedChanges::Cursor::Cursor(const StagedChanges& staged, const Arc& arc) {
  for (const Run& run : staged.runs_) {
    const auto first_from = [&](PositionView bound) {
      return std::ranges::partition_point(run, [&, head = Head(bound)](const Change& change) {
        return change.head != head ? change.head < head : change.record.position() < bound;
      });
    };
    if (!arc.empty()) rests_.emplace_back(first_from(arc.begin), first_from(arc.end));
  }
  FindLeast();
}

void StagedChanges::Cursor::Next() {
  for (std::span<const Change>& rest : rests_) {
    if (!rest.empty() && Same(rest.front(), *least_)) rest = rest.subspan(1);
  }
  FindLeast();
}

void StagedChanges::Cursor::FindLeast() {
  least_ = nullptr;
  for (const std::span<const Change>& rest : rests_) {
    if (!rest.empty() && (least_ == nullptr || !Before(*least_, rest.front())))
      least_ = &rest.front();
  }
}

}  // namespace chord
