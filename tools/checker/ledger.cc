#include "tools/checker/ledger.h"

#include "fmt/core.h"

namespace chord {

Ledger::Plan Ledger::Write(std::string key, int client, int64_t now) {
  return {.op = {.kind = HistoryOp::Kind::kWrite,
                 .key = std::move(key),
                 .value = fmt::format("v{}", ++last_value_),
                 .client = client,
                 .start = now}};
}

Ledger::Plan Ledger::Choose(Random& random, const Mix& mix, std::string key, int client,
                            int64_t now) {
  Plan plan = Write(std::move(key), client, now);
  HistoryOp& op = plan.op;
  const double dice = random.Fraction();
  if (dice < mix.reads + mix.deletes) {
    op.kind = dice < mix.reads ? HistoryOp::Kind::kRead : HistoryOp::Kind::kDelete;
    op.value.reset();
  } else if (random.Chance(0.5)) {
    op.kind = HistoryOp::Kind::kSwap;
    const auto latest = latest_.find(op.key);
    if (latest != latest_.end() && random.Chance(0.7)) {
      op.expected = latest->second.value;
      plan.if_revision = latest->second.revision;
    }
  }
  return plan;
}

void Ledger::Record(HistoryOp op, std::optional<uint64_t> told) {
  if (op.result == HistoryOp::Result::kOk && op.value && told) {
    const uint64_t revision = *told;
    Latest& latest = latest_[op.key];
    const bool same = *op.value == latest.value;
    const bool went_back = revision < latest.revision && op.start > latest.seen_at;
    if (revision_fault_.empty() && (same != (revision == latest.revision) || went_back)) {
      revision_fault_ =
          fmt::format("{} has revision {}, but \"{}\" had revision {} at {}", Describe(op),
                      revision, latest.value, latest.revision, latest.seen_at);
    }
    if (revision > latest.revision) latest = {*op.value, revision, op.end};
  }
  history_.ops.push_back(std::move(op));
}

}  // namespace chord
