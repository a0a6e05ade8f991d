#include "node/rpc/survey.h"

#include <set>
#include <thread>

#include "chord/v1/admin.grpc.pb.h"
#include "node/ring/descriptor.h"
#include "node/rpc/endpoints.h"

namespace chord {
namespace {

using std::chrono::milliseconds;

constexpr size_t kNodesAskedAtOnce = 32;

// Leaves out the nodes that don't answer as themselves.
void Ask(Endpoints& endpoints, const std::vector<Descriptor>& nodes, bool count_keys,
         milliseconds timeout, Survey& survey) {
  v1::GetReportRequest request;
  request.set_count_keys(count_keys);
  std::vector<v1::NodeReport> reports(nodes.size());
  std::vector<grpc::Status> answers(nodes.size());
  std::atomic<size_t> next = 0;
  const auto ask_some = [&] {
    for (size_t i = next++; i < nodes.size(); i = next++) {
      endpoints
          .Call(nodes[i].address(), timeout,
                [&](const auto& channel, auto& context) {
                  return answers[i] =
                             v1::Admin::NewStub(channel)->GetReport(&context, request, &reports[i]);
                })
          .IgnoreError();
    }
  };
  std::vector<std::jthread> threads;
  while (threads.size() < std::min(nodes.size(), kNodesAskedAtOnce)) threads.emplace_back(ask_some);
  threads.clear();
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (answers[i].ok() && reports[i].ring().node_id() == nodes[i].id()) {
      survey.reports.push_back(std::move(reports[i]));
    } else if (answers[i].error_message().starts_with(kDiskProblemPrefix)) {
      survey.disk_problems[nodes[i].address()] = answers[i].error_message();
    }
  }
}

}  // namespace

// No node need know all the others, so this follows what each one knows.
absl::StatusOr<Survey> TakeSurvey(Endpoints& endpoints, milliseconds timeout) {
  Survey survey{.reports = {v1::NodeReport()}};
  const absl::Status status = endpoints.CallAny(timeout, [&](const auto& channel, auto& context) {
    return v1::Admin::NewStub(channel)->GetReport(&context, {}, survey.reports.data());
  });
  if (!status.ok()) return status;
  std::set<std::pair<uint64_t, std::string>> asked;
  while (true) {
    std::vector<Descriptor> unasked;
    for (const v1::Member& member : MembersOf(survey.reports)) {
      if (member.state() != v1::Member::UP && !HasLeft(member.node()) &&
          asked.emplace(member.node().id(), member.node().address()).second) {
        unasked.push_back(member.node());
      }
    }
    if (unasked.empty()) return survey;
    Ask(endpoints, unasked, false, kReportTimeout, survey);
  }
}

std::vector<Descriptor> NodesThatAnswered(const Survey& survey, Endpoints& endpoints) {
  std::vector<Descriptor> up;
  for (const v1::Member& member : MembersOf(survey.reports)) {
    if (member.state() != v1::Member::UP) continue;
    up.push_back(member.node());
    if (member.node().id() == survey.reports.front().ring().node_id())
      up.back().set_address(endpoints.preferred());
  }
  return up;
}

absl::StatusOr<RingStatus> SurveyRing(Endpoints& endpoints, milliseconds timeout, bool count_keys) {
  const absl::StatusOr<Survey> survey = TakeSurvey(endpoints, timeout);
  if (!survey.ok()) return survey.status();
  if (!count_keys) return Assess(survey->reports, survey->disk_problems);
  // Counting may take a while, so only nodes that have just answered are waited for.
  Survey counted;
  Ask(endpoints, NodesThatAnswered(*survey, endpoints), true, timeout, counted);
  if (counted.reports.size() == survey->reports.size())
    return Assess(counted.reports, survey->disk_problems);
  RingStatus status = Assess(survey->reports, survey->disk_problems);
  status.problems.emplace_back("not every node counted its keys in time, so no counts are shown");
  return status;
}

}  // namespace chord
