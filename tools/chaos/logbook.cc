#include "tools/chaos/logbook.h"

#include "absl/strings/numbers.h"
#include "fmt/core.h"

namespace chord::chaos {
namespace {

constexpr uint64_t kSharedKeys = 48;
constexpr uint64_t kCounters = 3;
constexpr double kShareWrittenOnce = 0.1;
constexpr double kShareOfIncrements = 0.1;
// In place of a client's number.
constexpr int kScanner = -1;
constexpr int kWatcher = -2;
constexpr int kLastReader = -3;

constexpr std::string_view kSharedPrefix = "shared-";
constexpr std::string_view kOncePrefix = "once-";

std::string OnceKey(uint64_t number) { return fmt::format("{}{}", kOncePrefix, number); }

Op OpOf(const Ledger::Plan& plan, bool by_revision) {
  const HistoryOp& op = plan.op;
  switch (op.kind) {
    case HistoryOp::Kind::kWrite:
      return Op::Put(op.key, *op.value);
    case HistoryOp::Kind::kSwap:
      if (!op.expected) return Op::Put(op.key, *op.value).IfAbsent();
      return by_revision ? Op::Put(op.key, *op.value).IfRevision(plan.if_revision)
                         : Op::Put(op.key, *op.value).IfValue(*op.expected);
    case HistoryOp::Kind::kDelete:
      return Op::Delete(op.key);
    default:
      return Op::Get(op.key);
  }
}

// Whether the operation's kind has this among its answers.
bool IsAnswer(const Op& op, const absl::Status& status) {
  if (absl::IsNotFound(status)) return op.kind == Op::Kind::kGet || op.kind == Op::Kind::kDelete;
  return status.ok() ||
         (absl::IsFailedPrecondition(status) && op.condition != Op::Condition::kNone);
}

}  // namespace

std::string Logbook::SharedKey(uint64_t number) {
  return fmt::format("{}{}", kSharedPrefix, number);
}

Logbook::Batch Logbook::Plan(Random& random, Protocol protocol, size_t size, int client,
                             int64_t now) {
  const std::scoped_lock lock(mutex_);
  Batch batch{.protocol = protocol};
  uint64_t shared = random.Below(kSharedKeys);
  while (batch.ops.size() < size) {
    if (random.Chance(kShareOfIncrements)) {
      const std::string key = fmt::format("counter-{}", random.Below(kCounters));
      batch.least_sums[key] = counters_[key].Least();
      batch.ops.push_back(Op::Increment(key));
      batch.planned.push_back({.start = now});
      continue;
    }
    // Operations on one key take another path when they come together.
    if (random.Chance(0.7)) shared = random.Below(kSharedKeys);
    const bool once = random.Chance(kShareWrittenOnce);
    Ledger::Plan plan = once ? ledger_.Write(OnceKey(keys_written_once_++), client, now)
                             : ledger_.Choose(random, {}, SharedKey(shared), client, now);
    if (!once && shared < kWatchedKeys && plan.op.value)
      watched_[plan.op.key].sent_at[*plan.op.value] = now;
    batch.ops.push_back(OpOf(plan, protocol == Protocol::kGrpc && random.Chance(0.5)));
    batch.planned.push_back(std::move(plan.op));
  }
  return batch;
}

void Logbook::Record(Batch batch, const std::vector<OpResult>& results, int64_t now) {
  const std::scoped_lock lock(mutex_);
  for (size_t i = 0; i < batch.ops.size(); ++i) {
    const Op& op = batch.ops[i];
    const absl::Status& status = results[i].status;
    HistoryOp& planned = batch.planned[i];
    planned.end = now;
    const bool answered = IsAnswer(op, status);
    findings_.samples.push_back({now, static_cast<int32_t>(now - planned.start), answered});
    if (answered) {
      ++findings_
            .checked[batch.protocol == Protocol::kRedis ? "Redis commands" : "library operations"];
    } else if (absl::IsUnavailable(status)) {
      continue;
    } else if (!absl::IsUnknown(status)) {
      Fault("an operation got an answer that it can't have", op.key + ": " + status.ToString());
    }
    if (op.kind == Op::Kind::kIncrement) {
      RecordIncrement(op.key, results[i], batch.least_sums[op.key]);
    } else if (answered || op.kind != Op::Kind::kGet) {
      if (answered && op.key.starts_with(kOncePrefix))
        acknowledged_once_.emplace(op.key, acknowledged_once_.size());
      if (!answered) planned.result = HistoryOp::Result::kUnknown;
      RecordPlain(std::move(planned), results[i], batch.protocol);
    }
  }
}

void Logbook::RecordPlain(HistoryOp op, const OpResult& result, Protocol protocol) {
  if (op.kind == HistoryOp::Kind::kRead) {
    if (result.status.ok()) op.value = result.value;
  } else if (!result.status.ok() && op.result != HistoryOp::Result::kUnknown) {
    op.result = HistoryOp::Result::kUnmet;
  }
  ledger_.Record(std::move(op),
                 protocol == Protocol::kGrpc ? std::optional(result.revision) : std::nullopt);
}

void Logbook::RecordIncrement(const std::string& key, const OpResult& result, int64_t& least) {
  if (!result.status.ok()) return counters_[key].Unknown(1);
  ++findings_.checked["increments"];
  // A batch's operations on one key run in order.
  counters_[key].Gave(result.sum, std::exchange(least, result.sum + 1));
}

Logbook::Sweep Logbook::StartSweep(int64_t now) {
  const std::scoped_lock lock(mutex_);
  return {.start = now, .acknowledged_once = acknowledged_once_.size()};
}

void Logbook::RecordPage(Sweep& sweep, const ScanPage& page, int64_t asked_at, int64_t now) {
  const std::scoped_lock lock(mutex_);
  for (const ScanPage::Entry& entry : page.entries) {
    if (!sweep.keys.insert(entry.key).second) Fault("a scan gave a key twice", entry.key);
    if (!entry.key.starts_with(kSharedPrefix)) continue;
    ledger_.Record(
        {.key = entry.key, .value = entry.value, .client = kScanner, .start = asked_at, .end = now},
        entry.revision);
  }
  if (!page.next_cursor.empty()) return;
  ++findings_.checked["scans"];
  for (uint64_t i = 0; i < kSharedKeys; ++i) {
    if (sweep.keys.contains(SharedKey(i))) continue;
    ledger_.Record({.key = SharedKey(i), .client = kScanner, .start = sweep.start, .end = now}, {});
  }
  for (const auto& [key, earlier] : acknowledged_once_) {
    if (earlier < sweep.acknowledged_once && !sweep.keys.contains(key))
      Fault("a scan missed a key that was there throughout", key);
  }
}

void Logbook::RecordWatched(const std::string& key, const KeyState& state, int64_t now) {
  const std::scoped_lock lock(mutex_);
  ++findings_.checked["watched changes"];
  Watched& watched = watched_[key];
  if (watched.seen && state.revision <= watched.seen->revision) {
    Fault("a watch went back",
          fmt::format("{}, from revision {} to {}", key, watched.seen->revision, state.revision));
  }
  watched.seen = state;
  if (!state.exists) return;
  // A watch may lag, so this says only that the key has had the value since it was sent.
  const auto sent = watched.sent_at.find(state.value);
  if (sent == watched.sent_at.end()) return Fault("a watch gave a value that nobody sent", key);
  ledger_.Record(
      {.key = key, .value = state.value, .client = kWatcher, .start = sent->second, .end = now},
      state.revision);
}

void Logbook::RecordError(const std::string& what, const absl::Status& status) {
  if (absl::IsUnavailable(status) || absl::IsDeadlineExceeded(status)) return;
  const std::scoped_lock lock(mutex_);
  Fault(what + " failed", status.ToString());
}

std::vector<std::string> Logbook::Keys() {
  const std::scoped_lock lock(mutex_);
  std::vector<std::string> keys;
  keys.reserve(counters_.size() + kSharedKeys + keys_written_once_);
  for (const auto& [key, tally] : counters_) keys.push_back(key);
  for (uint64_t i = 0; i < kSharedKeys; ++i) keys.push_back(SharedKey(i));
  for (uint64_t i = 0; i < keys_written_once_; ++i) keys.push_back(OnceKey(i));
  return keys;
}

void Logbook::RecordLast(const std::string& key, const OpResult& result, int64_t asked_at,
                         int64_t now) {
  const std::scoped_lock lock(mutex_);
  const bool exists = result.status.ok();
  if (!exists && !absl::IsNotFound(result.status))
    return Fault("a key can't be read at the end", key + ": " + result.status.ToString());
  if (const auto counter = counters_.find(key); counter != counters_.end()) {
    int64_t value = 0;
    if (exists && !absl::SimpleAtoi(result.value, &value)) Fault("a counter is no number", key);
    return counter->second.EndsAt(value);
  }
  if (const auto watched = watched_.find(key); watched != watched_.end() && exists)
    watched->second.last = result.value;
  if (!exists && acknowledged_once_.contains(key)) ++findings_.lost;
  RecordPlain({.key = key, .client = kLastReader, .start = asked_at, .end = now}, result,
              Protocol::kGrpc);
}

std::vector<std::string> Logbook::WatchesBehind() {
  const std::scoped_lock lock(mutex_);
  std::vector<std::string> behind;
  for (const auto& [key, watched] : watched_) {
    const std::optional<KeyState>& seen = watched.seen;
    if (!seen || (seen->exists ? std::optional(seen->value) : std::nullopt) != watched.last)
      behind.push_back(key);
  }
  return behind;
}

Findings Logbook::Close() && {
  for (const std::string& key : WatchesBehind()) Fault("a watch missed the last change", key);
  for (const auto& [key, tally] : counters_) {
    if (!tally.fault().empty()) Fault(key, tally.fault());
  }
  if (!ledger_.revision_fault().empty()) Fault("a revision is wrong", ledger_.revision_fault());
  for (const auto& [kind, detail] : faults_) findings_.faults.insert(kind + ": " + detail);
  if (acknowledged_once_.empty()) findings_.faults.insert("no write was ever acknowledged");
  findings_.history = ledger_.history();
  findings_.acknowledged_once = acknowledged_once_.size();
  return std::move(findings_);
}

void Logbook::Fault(const std::string& kind, const std::string& detail) {
  faults_.emplace(kind, detail);
}

}  // namespace chord::chaos
