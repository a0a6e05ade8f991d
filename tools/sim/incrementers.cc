#include "tools/sim/incrementers.h"

namespace chord::sim {

Incrementers::Incrementers(Cluster& cluster, Calls& calls, const WorkloadOptions& options)
    : cluster_(cluster),
      calls_(calls),
      options_(options),
      key_(Record::Absent(cluster.partitioner.PositionOf("counter"))) {}

void Incrementers::Start() {
  running_ = true;
  Next();
  Next();
}

void Incrementers::Next() {
  cluster_.scheduler.After(cluster_.random.Between(Duration(1), 3 * options_.longest_think),
                           [this] {
                             if (running_) Add();
                           });
}

void Incrementers::Add() {
  Machine* machine = calls_.AnyServing();
  if (machine == nullptr) return Next();
  const Step add{.action = Step::Action::kAdd,
                 .expiry = Step::Expiry::kAfter,
                 .number = 1,
                 .expiry_ms = Millis(std::chrono::minutes(30)),
                 .operand = key_};
  if (cluster_.random.Chance(0.3)) return Transact(*machine, add);
  const int count = cluster_.random.Chance(0.3) ? 3 : 1;
  const Update update{.steps = std::vector(count, add), .separate = count > 1};
  calls_.Submit(*machine, Request::Of(key_.position(), update), options_.timeout,
                [this, count, least = tally_.Least()](const Result& result) {
                  Conclude(result, least, count);
                });
}

void Incrementers::Transact(Machine& machine, Step add) {
  const Request read = Request::Of(key_.position(), {{{.wants_value = true, .operand = key_}}});
  calls_.Submit(machine, read, options_.timeout, [=, this, &machine](const Result& seen) {
    if (seen.outcome != Outcome::kOk) return Next();
    const Record& value = seen.steps[0].value;
    const int64_t sum = (value ? *ParseInteger(value.value()) : 0) + 1;
    const Update update{{add}, true, Guard{seen.revision(), seen.as_of}};
    calls_.Submit(machine, Request::Of(key_.position(), update), options_.timeout,
                  [this, sum](const Result& result) {
                    if (result.outcome == Outcome::kOk && result.steps[0].number != sum) {
                      cluster_.Fail("a transaction went ahead although its key had changed");
                    }
                    Conclude(result, sum, 1);
                  });
  });
}

void Incrementers::Conclude(const Result& result, int64_t least, int count) {
  Next();
  if (result.outcome == Outcome::kUnknown) tally_.Unknown(count);
  if (result.outcome != Outcome::kOk) return;
  Stamp revision;
  for (const StepResult& step : result.steps) {
    ++cluster_.counters["increment"];
    if (step.outcome != Outcome::kOk) cluster_.Fail("an increment was refused");
    tally_.Gave(step.number, least);
    if (!tally_.fault().empty()) cluster_.Fail(tally_.fault());
    if (step.expires_at != std::exchange(deadline_, step.expires_at).value_or(step.expires_at)) {
      cluster_.Fail("the counter's deadline changed");
    }
    if (count > 1 && step.revision <= std::exchange(revision, step.revision))
      cluster_.Fail("separate steps shared a revision");
  }
}

void Incrementers::Check() {
  if (tally_.acknowledged() == 0) return;
  const Result result = calls_.Run({.subject = key_}, std::chrono::seconds(10));
  tally_.EndsAt(result.outcome == Outcome::kOk ? *ParseInteger(result.record.value()) : 0);
  if (!tally_.fault().empty()) cluster_.Fail(tally_.fault());
}

}  // namespace chord::sim
