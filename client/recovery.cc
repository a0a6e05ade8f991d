#include <thread>

#include "chord/v1/admin.grpc.pb.h"
#include "client/admin.h"
#include "fmt/core.h"
#include "node/ring/descriptor.h"
#include "node/rpc/endpoints.h"
#include "node/rpc/survey.h"

namespace chord {
namespace {

absl::Status CheckSilentNodesAreDown(const Survey& survey) {
  for (const v1::Member& member : MembersOf(survey.reports)) {
    if (member.state() == v1::Member::UP || HasLeft(member.node())) continue;
    for (const v1::NodeReport& report : survey.reports) {
      if (absl::c_any_of(report.ring().members(), [&](const v1::Member& seen) {
            return seen.node().id() == member.node().id() && seen.state() == v1::Member::UP;
          })) {
        return absl::UnavailableError(
            fmt::format("{} doesn't answer this client, but node {} doesn't take it for down",
                        NameOf(member.node()), Hex(report.ring().node_id())));
      }
    }
  }
  return absl::OkStatus();
}

// Giving up a node that still has its data would lose writes for nothing.
absl::Status CheckNoneAwaitsItsDisk(const Survey& survey) {
  if (survey.disk_problems.empty()) return absl::OkStatus();
  const auto& [address, problem] = *survey.disk_problems.begin();
  return absl::FailedPreconditionError(fmt::format(
      "the node at {} still runs, but {}. Mend that or, to give it up, stop it", address, problem));
}

// The nodes that answer, and the way to ask them.
struct Survivors {
  static absl::StatusOr<Survivors> Find(Endpoints& endpoints, std::chrono::milliseconds timeout) {
    constexpr std::chrono::milliseconds kPause{200};
    for (const Time deadline = MonotonicNow() + timeout;; std::this_thread::sleep_for(kPause)) {
      absl::StatusOr<Survey> survey = TakeSurvey(endpoints, timeout);
      if (!survey.ok()) return survey.status();
      const absl::Status status = CheckSilentNodesAreDown(*survey);
      if (status.ok())
        return Survivors{endpoints, timeout, NodesThatAnswered(*survey, endpoints),
                         *std::move(survey)};
      if (!absl::IsUnavailable(status) || MonotonicNow() >= deadline) return status;
    }
  }

  absl::StatusOr<std::vector<v1::RecoverResponse>> operator()(
      const std::vector<v1::RecoverRequest>& requests) const {
    std::vector<v1::RecoverResponse> responses;
    for (const v1::RecoverRequest& request : requests) {
      const Descriptor& node =
          *absl::c_find_if(nodes, [&](auto& n) { return n.id() == request.node_id(); });
      const absl::Status status =
          endpoints.Call(node.address(), timeout, [&](const auto& channel, auto& context) {
            return v1::Admin::NewStub(channel)->Recover(&context, request,
                                                        &responses.emplace_back());
          });
      if (absl::IsDeadlineExceeded(status)) return absl::UnavailableError(status.message());
      if (!status.ok()) return status;
    }
    return responses;
  }

  absl::StatusOr<RecoveryPlan> Plan() const {
    if (absl::Status status = CheckNoneAwaitsItsDisk(survey); !status.ok()) return status;
    return PlanRecovery(survey.reports, *this);
  }

  Endpoints& endpoints;
  std::chrono::milliseconds timeout;
  std::vector<Descriptor> nodes;
  Survey survey;
};

}  // namespace

absl::StatusOr<bool> Admin::HasEveryMajority() {
  const absl::StatusOr<Survivors> survivors = Survivors::Find(*endpoints_, timeout_);
  if (!survivors.ok()) return survivors.status();
  const absl::StatusOr<RecoveryPlan> plan =
      chord::PlanRecovery(survivors->survey.reports, *survivors);
  if (!plan.ok()) return plan.status();
  return plan->revivals.empty();
}

absl::StatusOr<RecoveryPlan> Admin::PlanRecovery() {
  const absl::StatusOr<Survivors> survivors = Survivors::Find(*endpoints_, timeout_);
  if (!survivors.ok()) return survivors.status();
  return survivors->Plan();
}

absl::StatusOr<RecoveryPlan> Admin::Recover(const RecoveryPlan& approved) {
  const absl::StatusOr<Survivors> survivors = Survivors::Find(*endpoints_, timeout_);
  if (!survivors.ok()) return survivors.status();
  absl::StatusOr<RecoveryPlan> plan = survivors->Plan();
  if (!plan.ok()) return plan;
  if (!absl::c_equal(plan->lost_nodes, approved.lost_nodes,
                     [](auto& a, auto& b) { return a.id() == b.id(); })) {
    return absl::FailedPreconditionError(
        "other nodes are down now than when the plan was made; nothing was changed");
  }
  plan = CarryOut(survivors->survey.reports, *plan, *survivors);
  if (plan.ok()) return plan;
  return absl::UnknownError(std::string(plan.status().message()) +
                            "; the recovery may be partly done, and is safe to run again");
}

}  // namespace chord
