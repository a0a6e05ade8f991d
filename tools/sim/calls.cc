#include "tools/sim/calls.h"

namespace chord::sim {

Calls::Calls(Cluster& cluster) : cluster_(cluster) {
  cluster.before_end.emplace_back([this](Machine& machine) {
    for (auto it = in_flight_.begin(); it != in_flight_.end();) {
      const auto call = it++;
      if (call->second.machine != machine.index()) continue;
      in_flight_.extract(call).mapped().done({.outcome = Outcome::kUnknown});
    }
  });
}

Machine* Calls::AnyServing() {
  std::vector<Machine*> serving;
  for (Machine& machine : cluster_.machines) {
    if (machine.member() != nullptr) serving.push_back(&machine);
  }
  return serving.empty() ? nullptr : serving[cluster_.random.Below(serving.size())];
}

Dispatcher::Callback Calls::Track(InFlight call) {
  in_flight_.emplace(++last_call_, std::move(call));
  return [this, id = last_call_](Result result) {
    in_flight_.extract(id).mapped().done(std::move(result));
  };
}

void Calls::Submit(Machine& machine, Request request, Duration timeout, Dispatcher::Callback done) {
  request.deadline = machine.LocalNow() + timeout;
  done = Track({machine.index(), request.kind == RequestKind::kWatch, std::move(done)});
  machine.Later({}, [&machine, request, done] { machine.member()->Submit(request, done); });
}

void Calls::Scan(Machine& machine, const RingScan& scan, Dispatcher::Callback done) {
  done = Track({machine.index(), false, std::move(done)});
  machine.Later({}, [&machine, scan, done] { machine.member()->Scan(scan, done); });
}

Result Calls::Run(const Request& request, Duration timeout) {
  const auto result = std::make_shared<std::optional<Result>>();
  Submit(*AnyServing(), request, timeout, [result](Result got) { *result = std::move(got); });
  cluster_.scheduler.RunUntil(2 * timeout, [&] { return result->has_value(); });
  return std::move(*result).value_or(Result{.outcome = Outcome::kUnknown});
}

bool Calls::idle() const {
  return absl::c_all_of(in_flight_, [](const auto& call) { return call.second.watches; });
}

}  // namespace chord::sim
