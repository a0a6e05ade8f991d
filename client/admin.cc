#include "client/admin.h"

#include <condition_variable>
#include <thread>

#include "chord/v1/admin.grpc.pb.h"
#include "fmt/core.h"
#include "node/ring/descriptor.h"
#include "node/ring/limits.h"
#include "node/rpc/endpoints.h"
#include "node/rpc/survey.h"
#include "node/security/credentials.h"

namespace chord {
namespace {

using std::chrono::milliseconds;

template <typename Response, typename Request, typename Method>
absl::StatusOr<Response> CallAny(Endpoints& endpoints, Duration timeout, Method method,
                                 const Request& request) {
  Response response;
  const absl::Status status = endpoints.CallAny(timeout, [&](const auto& channel, auto& context) {
    return (*v1::Admin::NewStub(channel).*method)(&context, request, &response);
  });
  if (!status.ok()) return status;
  return response;
}

// Picks the node for a call that must not be sent twice: the first that is there at all.
absl::StatusOr<std::string> PickNode(Endpoints& endpoints, Duration timeout, bool serving) {
  const absl::Status status = endpoints.CallAny(timeout, [&](const auto& channel, auto& context) {
    v1::GetRingResponse ring;
    const grpc::Status answer = v1::Admin::NewStub(channel)->GetRing(&context, {}, &ring);
    return answer.error_code() == grpc::ABORTED && !serving ? grpc::Status::OK : answer;
  });
  if (!status.ok()) return status;
  return endpoints.preferred();
}

}  // namespace

Admin::Admin(std::vector<std::string> nodes, milliseconds timeout, const std::string& tls_dir)
    : only_node_(nodes.size() == 1 ? nodes[0] : ""),
      endpoints_(
          std::make_unique<Endpoints>(std::move(nodes), Credentials::OpenForClient(tls_dir))),
      timeout_(Millis(Bounded(timeout))) {}

Admin::~Admin() = default;

absl::StatusOr<v1::RingSettings> Admin::Init(const v1::InitRequest& request) {
  constexpr std::chrono::seconds kSeedCheck{5};
  const absl::StatusOr<std::string> node = PickNode(*endpoints_, timeout_, false);
  if (!node.ok()) return node.status();
  v1::InitResponse response;
  const absl::Status status =
      endpoints_->Call(*node, timeout_ + kSeedCheck, [&](const auto& channel, auto& context) {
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

absl::StatusOr<RingStatus> Admin::Status() { return SurveyRing(*endpoints_, timeout_, true); }

absl::StatusOr<RingStatus> Admin::Glance() { return SurveyRing(*endpoints_, timeout_, false); }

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
    absl::StatusOr<RingStatus> surveyed = SurveyRing(
        *endpoints_,
        std::max(milliseconds(Millis(deadline - started)), std::min(timeout_, kReportTimeout)),
        false);
    if (!surveyed.ok()) return surveyed;
    RingStatus status = std::move(*surveyed);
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
      const Survey survey = TakeSurvey(*endpoints_, kReportTimeout).value_or(Survey());
      uint64_t work = 0;
      for (const v1::NodeReport& report : survey.reports) work += report.work_done();
      // A throttled node rests after each page, which may end in the largest of values.
      const uint64_t rate = survey.reports.empty()
                                ? 0
                                : survey.reports[0].ring().layout().handover_bytes_per_second();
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
