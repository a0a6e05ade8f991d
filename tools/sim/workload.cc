#include "tools/sim/workload.h"

#include "fmt/core.h"
#include "tools/checker/linearizability.h"

namespace chord::sim {
namespace {

RequestKind KindOf(const HistoryOp& op) {
  switch (op.kind) {
    case HistoryOp::Kind::kWrite:
      return RequestKind::kPut;
    case HistoryOp::Kind::kSwap:
      return op.expected ? RequestKind::kPutIfRevision : RequestKind::kPutIfAbsent;
    case HistoryOp::Kind::kDelete:
      return RequestKind::kDelete;
    default:
      return RequestKind::kGet;
  }
}

// Fills in how the operation ended. Returns false if it tells nothing and did nothing.
bool Conclude(HistoryOp& op, const Result& result) {
  const bool reads = op.kind == HistoryOp::Kind::kRead;
  switch (result.outcome) {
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
    : cluster_(cluster), options_(options) {
  for (size_t i = 0; i < options.keys; ++i) keys_[Partitioner::PositionOf(Key(i))] = Key(i);
  cluster.before_end.emplace_back([this](Machine& machine) { Abandon(machine); });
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
  if (!cluster_.scheduler.RunUntil(options_.timeout + kGrace, [&] { return in_flight_.empty(); })) {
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
    Begin(machine, ledger_.Choose(random, options_.mix, Key(key), client, Now()),
          [this, client](const auto&) { Next(client); });
  });
}

Dispatcher::Callback Workload::Track(Machine& machine, std::function<void(Result)> finish) {
  in_flight_[++last_operation_] = {machine.index(), std::move(finish)};
  return [this, id = last_operation_](Result result) {
    in_flight_.extract(id).mapped().finish(std::move(result));
  };
}

void Workload::Abandon(Machine& machine) {
  for (auto it = in_flight_.begin(); it != in_flight_.end();) {
    const auto current = it++;
    if (current->second.machine != machine.index()) continue;
    in_flight_.extract(current).mapped().finish({.outcome = Outcome::kUnknown});
  }
}

void Workload::Record(const HistoryOp& op, const chord::Record& record) {
  if (cluster_.trace != nullptr) cluster_.Trace(Describe(op));
  if (op.result == HistoryOp::Result::kOk && op.value && cluster_.on_acknowledged) {
    cluster_.on_acknowledged(Partitioner::PositionOf(op.key), record.stamp());
  }
  ledger_.Record(op, record ? record.revision().raw() : 0);
}

void Workload::Begin(Machine& machine, Ledger::Plan plan,
                     std::function<void(std::optional<HistoryOp>)> done) {
  plan.op.start = Now();
  Request request{.kind = KindOf(plan.op),
                  .subject = Record::Unstamped(Partitioner::PositionOf(plan.op.key),
                                               plan.op.value.value_or("")),
                  .revision = Stamp(plan.if_revision),
                  .deadline = machine.LocalNow() + options_.timeout};
  Dispatcher::Callback finish =
      Track(machine,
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
  machine.Later({}, [&machine, request, finish] { machine.member()->Submit(request, finish); });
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
  Dispatcher::Callback finish = Track(machine, [=, this, start = Now()](const Result& result) {
    Next(client);
    if (!result.page) return;
    ++cluster_.counters["scan page"];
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
  machine.Later({}, [=, &machine, deadline = machine.LocalNow() + options_.timeout] {
    machine.member()->Scan(first->first, limit, deadline, finish);
  });
}

void Workload::ReadAll() {
  options_.timeout = std::chrono::seconds(10);
  std::vector<Machine*> serving;
  for (Machine& machine : cluster_.machines) {
    if (machine.member() != nullptr) serving.push_back(&machine);
  }
  for (const auto& [position, key] : keys_) {
    Begin(*serving[cluster_.random.Below(serving.size())], {.op = {.key = key}},
          [this, name = key](const std::optional<HistoryOp>& read) {
            if (!read) cluster_.Fail(fmt::format("key {} is unavailable in a healed ring", name));
          });
  }
  Stop();
}

void Workload::Check() {
  if (const std::optional<Violation> violation = FindViolation(ledger_.history())) {
    cluster_.Fail(Describe(*violation));
  }
  if (!ledger_.revision_fault().empty()) cluster_.Fail(ledger_.revision_fault());
}

}  // namespace chord::sim
