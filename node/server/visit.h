// For threads off the loop, which visit it for what they need.
#pragma once

#include <functional>
#include <future>

#include "absl/functional/function_ref.h"
#include "node/server/host.h"

namespace chord {

inline constexpr std::chrono::milliseconds kPollEvery{50};

template <typename T>
using Reply = std::function<void(absl::StatusOr<T>)>;

// Runs `ask(reply)` on the loop and waits for the reply, until `given_up` says not to. `ask`
// may outlive this call.
template <typename T, typename Ask>
absl::StatusOr<T> Visit(Host& host, absl::FunctionRef<bool()> given_up, Ask ask) {
  if (host.halted) return absl::AbortedError(host.why_halted);
  const auto promise = std::make_shared<std::promise<absl::StatusOr<T>>>();
  std::future<absl::StatusOr<T>> future = promise->get_future();
  host.loop.Post([&host, promise, ask = std::move(ask)] {
    if (host.halted) return;
    ask(Reply<T>([promise](absl::StatusOr<T> r) { promise->set_value(std::move(r)); }));
  });
  while (future.wait_for(kPollEvery) != std::future_status::ready) {
    if (host.halted) return absl::AbortedError(host.why_halted);
    if (given_up()) return absl::AbortedError("this node doesn't answer in time");
  }
  return future.get();
}

// The same, with `ask(member, reply)`, for a node that serves a ring.
template <typename T, typename Ask>
absl::StatusOr<T> VisitMember(Host& host, absl::FunctionRef<bool()> given_up, Ask ask) {
  return Visit<T>(host, given_up, [&host, ask = std::move(ask)](const Reply<T>& reply) {
    const absl::StatusOr<Member*> member = host.Serving();
    member.ok() ? ask(**member, reply) : reply(member.status());
  });
}

// A `given_up` for callers that can't tell whether their client still waits.
inline auto AfterWaiting(Duration patience) {
  return [deadline = MonotonicNow() + patience] { return MonotonicNow() >= deadline; };
}

}  // namespace chord
