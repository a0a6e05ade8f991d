#include "tools/sim/workload.h"

#include "fmt/core.h"
#include "tools/checker/linearizability.h"

namespace chord::sim {
namespace {

// Fills in how the operation ended. Returns false if it tells nothing and did nothing.
bool Conclude(HistoryOp& op, const Result& result) {
  const bool reads = op.kind == HistoryOp::Kind::kRead;
  switch (result.only_outcome()) {
    case Outcome::kOk:
      if (reads) op.value = result.record.value();
      return true;
    case Outcome::kNotFound:
    case Outcome::kConditionFailed:
      if (!reads) op.result = HistoryOp::Result::kUnmet;
      return true;
    case Outcome::kUnknown:
      op.result = HistoryOp::Result::kUnknown;
      return !reads;
    default:
      return false;
  }
}

}  // namespace

Workload::Workload(Cluster& cluster, const WorkloadOptions& options)
    : cluster_(cluster), options_(options), calls_(cluster) {
  for (size_t i = 0; i < options.keys; ++i) keys_[cluster.partitioner.PositionOf(Key(i))] = Key(i);
}

// In microseconds, as the trace counts them.
int64_t Workload::Now() const { return (cluster_.scheduler.now() - Scheduler().now()).count(); }

void Workload::Start() {
  running_ = true;
  for (int client = 0; client < options_.clients; ++client) Next(client);
}

void Workload::Stop() {
  running_ = false;
  constexpr std::chrono::seconds kGrace{20};
  if (!cluster_.scheduler.RunUntil(options_.timeout + kGrace, [&] { return calls_.idle(); })) {
    cluster_.Fail("a request was never answered");
  }
}

void Workload::Next(int client) {
  Random& random = cluster_.random;
  cluster_.scheduler.After(random.Between(Duration(1), options_.longest_think), [=, this, &random] {
    if (!running_) return;
    Machine& machine = cluster_.machines[random.Below(cluster_.machines.size())];
    if (machine.member() == nullptr) return Next(client);
    if (random.Chance(options_.scans)) return Scan(machine, client);
    // Half of the traffic goes to a few keys, so that operations meet; the rest lie still longer.
    const size_t key =
        random.Below(random.Chance(0.5) ? std::min<size_t>(options_.keys, 2) : options_.keys);
    if (random.Chance(options_.scans)) return ReadStale(machine, Key(key), client);
    Begin(machine, ledger_.Choose(random, options_.mix, Key(key), client, Now()),
          [this, client](const auto&) { Next(client); });
  });
}

Request Workload::RequestFor(const Ledger::Plan& plan) {
  Random& random = cluster_.random;
  const HistoryOp& op = plan.op;
  Step step{
      .action = op.value ? Step::Action::kPut : Step::Action::kDelete,
      .revision = Stamp(plan.if_revision),
      .operand = Record::Unstamped(cluster_.partitioner.PositionOf(op.key), op.value.value_or(""))};
  if (op.kind == HistoryOp::Kind::kRead) return {.subject = step.operand};
  if (op.kind == HistoryOp::Kind::kSwap) {
    step.condition = !op.expected         ? Step::Condition::kAbsent
                     : random.Chance(0.5) ? Step::Condition::kValue
                                          : Step::Condition::kRevision;
    step.expected = Record::Unstamped({}, op.expected.value_or(""));
  }
  if (op.value) key_of_value_[*op.value] = op.key;
  if (op.value && random.Chance(options_.deadlines)) {
    // The long one outlasts the run, but not a clock that jumps.
    const Duration ttl =
        random.Chance(0.5) ? std::chrono::minutes(30)
                           : random.Between(std::chrono::milliseconds(2), std::chrono::seconds(1));
    step.expiry = Step::Expiry::kAfter;
    step.expiry_ms = Millis(ttl);
    expiries_.push_back({.kind = HistoryOp::Kind::kSwap,
                         .result = HistoryOp::Result::kUnknown,
                         .key = op.key,
                         .expected = op.value,
                         .client = -1,
                         .start = op.start + 1000 * (step.expiry_ms - 1)});
  }
  return Request::Of(std::move(step));
}

// It may give any value that was ever sent for the key, but says "not found" only as the leader.
void Workload::ReadStale(Machine& machine, const std::string& key, int client) {
  const Request request{.kind = RequestKind::kGetStale,
                        .subject = Record::Absent(cluster_.partitioner.PositionOf(key))};
  calls_.Submit(machine, request, options_.timeout, [=, this, start = Now()](const Result& result) {
    Next(client);
    if (result.outcome == Outcome::kNotFound) {
      Record({.key = key, .client = client, .start = start, .end = Now()}, {});
    } else if (result.outcome == Outcome::kOk) {
      ++cluster_.counters["stale read"];
      const UnixMs started_at = cluster_.TrueTime() - (Now() - start) / 1000 - 1;
      if (key_of_value_[std::string(result.record.value())] != key ||
          (cluster_.clock_error == Duration() && result.record.expires_at() < started_at)) {
        cluster_.Fail(
            fmt::format("a stale read of {} gave an expired value, or another key's", key));
      }
    }
  });
}

void Workload::Record(const HistoryOp& op, const chord::Record& record) {
  if (cluster_.trace != nullptr) cluster_.Trace(Describe(op));
  if (op.result == HistoryOp::Result::kOk && op.value && cluster_.on_acknowledged) {
    cluster_.on_acknowledged(cluster_.partitioner.PositionOf(op.key), record.stamp());
  }
  ledger_.Record(op, record ? record.revision().raw() : 0);
}

void Workload::Begin(Machine& machine, Ledger::Plan plan,
                     std::function<void(std::optional<HistoryOp>)> done) {
  plan.op.start = Now();
  const Request request = RequestFor(plan);
  calls_.Submit(
      machine, request, options_.timeout,
      [this, op = std::move(plan.op), done = std::move(done)](const Result& result) mutable {
        op.end = Now();
        const bool told = Conclude(op, result);
        const bool failed = !told || op.result == HistoryOp::Result::kUnknown;
        failed_operations_ += failed ? 1 : 0;
        ++cluster_.counters[!failed ? "operation answered"
                            : told  ? "operation unknown"
                                    : "operation refused"];
        if (told) Record(op, result.record);
        done(told ? std::optional(op) : std::nullopt);
      });
}

std::optional<HistoryOp> Workload::Run(Machine& machine, Ledger::Plan plan) {
  const auto outcome = std::make_shared<std::optional<std::optional<HistoryOp>>>();
  Begin(machine, std::move(plan),
        [outcome](std::optional<HistoryOp> op) { outcome->emplace(std::move(op)); });
  cluster_.scheduler.RunUntil(std::chrono::minutes(1), [&] { return outcome->has_value(); });
  return outcome->value_or(std::nullopt);
}

void Workload::Scan(Machine& machine, int client) {
  const auto first =
      std::next(keys_.begin(), static_cast<ptrdiff_t>(cluster_.random.Below(keys_.size())));
  const auto limit = static_cast<uint32_t>(1 + cluster_.random.Below(6));
  const RingScan scan{
      .arcs = {{first->first, Position(kLocalSpace)}}, .limit = limit, .timeout = options_.timeout};
  calls_.Scan(machine, scan, [=, this, start = Now()](const Result& result) {
    Next(client);
    if (!result.page) return;
    ++cluster_.counters["scan page"];
    std::erase_if(result.page->records, [this](const chord::Record& record) {
      return !cluster_.partitioner.KeyAt(record.position()).starts_with('k');
    });
    auto found = result.page->records.begin();
    for (auto key = first; key != keys_.end() && key->first < result.page->end; ++key) {
      HistoryOp read{.key = key->second, .client = client, .start = start, .end = Now()};
      const bool present = found != result.page->records.end() && found->position() == key->first;
      if (present) read.value = found->value();
      Record(read, present ? *found++ : chord::Record());
    }
    if (found != result.page->records.end() || result.page->records.size() > limit) {
      cluster_.Fail("a scan returned a key twice, out of order, or beyond its page");
    }
  });
}

void Workload::ReadAll() {
  options_.timeout = std::chrono::seconds(10);
  for (const auto& [position, key] : keys_) {
    Begin(*calls_.AnyServing(), {.op = {.key = key}},
          [this, name = key](const std::optional<HistoryOp>& read) {
            if (!read) cluster_.Fail(fmt::format("key {} is unavailable in a healed ring", name));
          });
  }
  Stop();
}

void Workload::CountAndClear() {
  const auto run = [this](RequestKind kind) {
    const auto total = std::make_shared<std::optional<uint64_t>>();
    calls_.Scan(*calls_.AnyServing(), {kind, {Arc::UserKeys()}, 1000, options_.timeout},
                [total](const Result& result) {
                  if (result.page) *total = result.count + result.page->records.size();
                });
    Stop();
    return *total;
  };
  cluster_.scheduler.RunFor(std::chrono::seconds(1));  // Until short deadlines have passed.
  const std::optional<uint64_t> listed = run(RequestKind::kScanKeys);
  const std::optional<uint64_t> counted = run(RequestKind::kCount);
  const bool steady = run(RequestKind::kScanKeys) == listed;
  if (!listed || !counted || (steady && counted != listed))
    cluster_.Fail("the count of keys is wrong");
  if (!run(RequestKind::kClear) || run(RequestKind::kCount) != 0)
    cluster_.Fail("a clear left keys");
}

void Workload::Check() {
  std::map<std::string, bool> seen;  // For each value that may have been written.
  for (const HistoryOp& op : ledger_.history().ops) {
    if (op.value && op.result != HistoryOp::Result::kUnmet)
      seen[*op.value] |= op.result == HistoryOp::Result::kOk;
  }
  for (HistoryOp& expiry : std::exchange(expiries_, {})) {
    expiry.start -= cluster_.clock_error.count();
    const auto value = seen.find(*expiry.expected);
    if (expiry.start > Now() || value == seen.end()) continue;
    // Telling apart the values that nobody saw would take the checker exponential time.
    if (!value->second) {
      expiry.kind = HistoryOp::Kind::kDelete;
      expiry.expected.reset();
    }
    ledger_.Record(std::move(expiry), 0);
  }
  if (const std::optional<Violation> violation = FindViolation(ledger_.history())) {
    cluster_.Fail(Describe(*violation));
  }
  if (!ledger_.revision_fault().empty()) cluster_.Fail(ledger_.revision_fault());
}

}  // namespace chord::sim
