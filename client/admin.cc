#include "client/admin.h"

#include <condition_variable>
#include <set>
#include <thread>

#include "chord/v1/admin.grpc.pb.h"
#include "client/endpoints.h"
#include "fmt/core.h"
#include "node/ring/descriptor.h"
#include "node/ring/limits.h"

namespace chord {
namespace {

using std::chrono::milliseconds;

constexpr milliseconds kReportTimeout{2000};
constexpr size_t kNodesAskedAtOnce = 32;

template <typename Response, typename Request, typename Method>
absl::StatusOr<Response> CallAny(Endpoints& endpoints, Duration timeout, Method method,
                                 const Request& request) {
  Response response;
  const absl::Status status = endpoints.CallAny(timeout, [&](auto channel, auto& context) {
    return (*v1::Admin::NewStub(channel).*method)(&context, request, &response);
  });
  if (!status.ok()) return status;
  return response;
}

// Picks the node for a call that must not be sent twice: the first that is there at all.
absl::StatusOr<std::string> PickNode(Endpoints& endpoints, Duration timeout, bool serving) {
  const absl::Status status = endpoints.CallAny(timeout, [&](auto channel, auto& context) {
    v1::GetRingResponse ring;
    const grpc::Status answer = v1::Admin::NewStub(channel)->GetRing(&context, {}, &ring);
    return answer.error_code() == grpc::ABORTED && !serving ? grpc::Status::OK : answer;
  });
  if (!status.ok()) return status;
  return endpoints.preferred();
}

}  // namespace

Admin::Admin(std::vector<std::string> nodes, milliseconds timeout)
    : only_node_(nodes.size() == 1 ? nodes[0] : ""),
      endpoints_(std::make_unique<Endpoints>(std::move(nodes))),
      timeout_(Millis(Bounded(timeout))) {}

Admin::~Admin() = default;

absl::StatusOr<v1::RingSettings> Admin::Init(const v1::InitRequest& request) {
  constexpr std::chrono::seconds kSeedCheck{5};
  const absl::StatusOr<std::string> node = PickNode(*endpoints_, timeout_, false);
  if (!node.ok()) return node.status();
  v1::InitResponse response;
  const absl::Status status =
      endpoints_->Call(*node, timeout_ + kSeedCheck, [&](auto channel, auto& context) {
        return v1::Admin::NewStub(channel)->Init(&context, request, &response);
      });
  if (absl::IsUnavailable(status)) {
    return absl::UnknownError(std::string(status.message()) + "; it may have founded the ring");
  }
  if (!status.ok()) return status;
  return response.settings();
}

absl::StatusOr<v1::LookupResponse> Admin::Lookup(const v1::LookupRequest& request) {
  return CallAny<v1::LookupResponse>(*endpoints_, timeout_, &v1::Admin::Stub::Lookup, request);
}

absl::StatusOr<v1::GetFingersResponse> Admin::Fingers() {
  return CallAny<v1::GetFingersResponse>(*endpoints_, timeout_, &v1::Admin::Stub::GetFingers,
                                         v1::GetFingersRequest());
}

std::vector<v1::NodeReport> Admin::Ask(const std::vector<Descriptor>& nodes, bool count_keys,
                                       milliseconds timeout) {
  v1::GetReportRequest request;
  request.set_count_keys(count_keys);
  std::vector<v1::NodeReport> reports(nodes.size());
  std::atomic<size_t> next = 0;
  const auto ask_some = [&] {
    for (size_t i = next++; i < nodes.size(); i = next++) {
      const absl::Status status =
          endpoints_->Call(nodes[i].address(), timeout, [&](auto channel, auto& context) {
            return v1::Admin::NewStub(channel)->GetReport(&context, request, &reports[i]);
          });
      if (!status.ok() || reports[i].ring().node_id() != nodes[i].id()) reports[i].Clear();
    }
  };
  std::vector<std::jthread> threads;
  while (threads.size() < std::min(nodes.size(), kNodesAskedAtOnce)) threads.emplace_back(ask_some);
  threads.clear();
  std::erase_if(reports, [](const v1::NodeReport& report) { return !report.has_ring(); });
  return reports;
}

// No node need know all the others, so this follows what each one knows.
absl::StatusOr<std::vector<v1::NodeReport>> Admin::Survey(milliseconds timeout) {
  absl::StatusOr<v1::NodeReport> first = CallAny<v1::NodeReport>(
      *endpoints_, timeout, &v1::Admin::Stub::GetReport, v1::GetReportRequest());
  if (!first.ok()) return first.status();
  std::vector<v1::NodeReport> reports = {std::move(*first)};
  std::set<std::pair<uint64_t, std::string>> asked;
  while (true) {
    std::vector<Descriptor> unasked;
    for (const v1::Member& member : MembersOf(reports)) {
      if (member.state() != v1::Member::UP && member.node().phase() != Descriptor::LEFT &&
          asked.emplace(member.node().id(), member.node().address()).second) {
        unasked.push_back(member.node());
      }
    }
    if (unasked.empty()) return reports;
    absl::c_move(Ask(unasked, false, kReportTimeout), std::back_inserter(reports));
  }
}

absl::StatusOr<RingStatus> Admin::Status() {
  absl::StatusOr<std::vector<v1::NodeReport>> reports = Survey(timeout_);
  if (!reports.ok()) return reports.status();
  std::vector<Descriptor> up;
  for (const v1::Member& member : MembersOf(*reports)) {
    if (member.state() != v1::Member::UP) continue;
    up.push_back(member.node());
    // Its own address may be one that this client can't reach.
    if (member.node().id() == reports->front().ring().node_id()) {
      up.back().set_address(endpoints_->preferred());
    }
  }
  // Counting may take a while, so only nodes that have just answered are waited for.
  const std::vector<v1::NodeReport> counted = Ask(up, true, timeout_);
  if (counted.size() == up.size()) return Assess(counted);
  RingStatus status = Assess(*reports);
  status.problems.emplace_back("not every node counted its keys in time, so no counts are shown");
  return status;
}

absl::StatusOr<RingStatus> Admin::Glance() {
  const absl::StatusOr<std::vector<v1::NodeReport>> reports = Survey(timeout_);
  if (!reports.ok()) return reports.status();
  return Assess(*reports);
}

absl::Status Admin::Change(const v1::ChangeRequest& request) {
  if (request.has_weight() && only_node_.empty()) {
    return absl::InvalidArgumentError("name exactly one node, whose weight is to change");
  }
  const absl::StatusOr<std::string> node = PickNode(*endpoints_, timeout_, true);
  if (!node.ok()) return node.status();
  absl::Status status =
      CallAny<v1::ChangeResponse>(*endpoints_, timeout_, &v1::Admin::Stub::Change, request)
          .status();
  if (!absl::IsUnavailable(status)) return status;
  return absl::UnknownError(std::string(status.message()) +
                            "; the change may have been made, and is safe to repeat");
}

absl::StatusOr<RingStatus> Admin::Wait(size_t nodes, const Progress& on_progress) {
  constexpr milliseconds kShortestPause{25};
  const Time began = MonotonicNow();
  const Time deadline = began + timeout_;
  for (bool healthy_before = false;;) {
    const Time started = MonotonicNow();
    const absl::StatusOr<std::vector<v1::NodeReport>> reports = Survey(
        std::max(milliseconds(Millis(deadline - started)), std::min(timeout_, kReportTimeout)));
    if (!reports.ok()) return reports.status();
    RingStatus status = Assess(*reports);
    if (status.NodesUp() < nodes) {
      status.problems.insert(status.problems.begin(),
                             fmt::format("{} of {} nodes are up", status.NodesUp(), nodes));
    }
    if (status.ranges_settled_ago && started - *status.ranges_settled_ago < began) {
      status.problems.emplace_back("the ranges have yet to be surveyed");
    }
    on_progress(status);
    // Reports are not simultaneous, so one good look could be a coincidence.
    if (std::exchange(healthy_before, status.healthy()) && status.healthy()) return status;
    if (status.healthy()) continue;
    if (MonotonicNow() >= deadline) return status;
    // Asking a large ring is work for it, too.
    std::this_thread::sleep_for(
        std::clamp<Duration>(2 * (MonotonicNow() - started), kShortestPause, milliseconds(500)));
  }
}

absl::Status Admin::Leave(bool force, const std::function<void(uint32_t)>& on_progress) {
  if (only_node_.empty()) {
    return absl::InvalidArgumentError("a leave can't be undone, so name exactly one node for it");
  }
  const absl::StatusOr<std::string> node = PickNode(*endpoints_, timeout_, true);
  if (!node.ok()) return node.status();
  v1::LeaveRequest request;
  request.set_force(force);
  grpc::ClientContext context;
  const auto stub = v1::Admin::NewStub(endpoints_->ChannelTo(*node));
  const auto reader = stub->Leave(&context, request);

  // Other nodes lead most of the leaver's arcs, so work anywhere in the ring counts as progress.
  const std::jthread watchdog([&](const std::stop_token& stop) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any sleeper;
    milliseconds stalled_for{};
    for (uint64_t before = 0;
         !sleeper.wait_for(lock, stop, timeout_, [&] { return stop.stop_requested(); });) {
      const absl::StatusOr<std::vector<v1::NodeReport>> reports = Survey(kReportTimeout);
      uint64_t work = 0;
      for (const v1::NodeReport& report : reports.value_or(std::vector<v1::NodeReport>()))
        work += report.work_done();
      // A throttled node rests after each page, which may end in the largest of values.
      const uint64_t rate =
          reports.ok() ? reports->front().ring().layout().handover_bytes_per_second() : 0;
      const std::chrono::seconds rest(rate == 0 ? 0 : 2 * kMaxValueBytes / rate);
      stalled_for = std::exchange(before, work) == work ? stalled_for + timeout_ : milliseconds();
      if (stalled_for > rest) return context.TryCancel();
    }
  });
  v1::LeaveProgress last;
  while (reader->Read(&last)) on_progress(last.arcs_left());
  const grpc::Status status = reader->Finish();
  if (status.error_code() == grpc::UNAVAILABLE || status.error_code() == grpc::ABORTED) {
    return absl::UnknownError(fmt::format(
        "lost the node at {} ({}). If it had begun to leave, it will go on when it restarts", *node,
        status.error_message()));
  }
  if (status.error_code() != grpc::CANCELLED) return FromGrpc(status);
  return absl::DeadlineExceededError(
      fmt::format("the node at {} has stopped making progress, with {} arc(s) to hand over. It "
                  "will go on trying; `chord status` shows what holds it up",
                  *node, last.arcs_left()));
}

}  // namespace chord
