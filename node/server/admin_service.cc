#include "node/server/admin_service.h"

#include <thread>

#include "node/ring/limits.h"
#include "node/server/kv_service.h"
#include "node/server/visit.h"

namespace chord {
namespace {

using grpc::health::v1::HealthCheckRequest;
using grpc::health::v1::HealthCheckResponse;

template <typename T>
grpc::Status Deliver(absl::StatusOr<T> result, T* response) {
  if (result.ok()) *response = std::move(*result);
  return ToGrpc(result.status());
}

// Runs `ask(node, reply)` on the loop, and waits for the reply while the call lasts.
template <typename T, typename Ask>
grpc::Status AskNode(Host& host, const grpc::ServerContext& context, T* response, Ask ask) {
  const auto cancelled = [&] { return context.IsCancelled(); };
  return Deliver(Visit<T>(host, cancelled,
                          [&host, ask = std::move(ask)](Reply<T> reply) {
                            ask(*host.node(), std::move(reply));
                          }),
                 response);
}

// The same, with `ask(member, reply)`, for a node that serves a ring.
template <typename T, typename Ask>
grpc::Status AskMember(Host& host, const grpc::ServerContext& context, T* response, Ask ask) {
  const auto cancelled = [&] { return context.IsCancelled(); };
  return Deliver(VisitMember<T>(host, cancelled, std::move(ask)), response);
}

}  // namespace

grpc::Status AdminService::Init(grpc::ServerContext* context, const v1::InitRequest* request,
                                v1::InitResponse* response) {
  return AskNode(host_, *context, response->mutable_settings(),
                 [init = *request](Node& node, auto reply) { node.Init(init, std::move(reply)); });
}

grpc::Status AdminService::GetRing(grpc::ServerContext* context, const v1::GetRingRequest*,
                                   v1::GetRingResponse* response) {
  return AskMember(host_, *context, response,
                   [](Member& member, const auto& reply) { reply(member.Ring()); });
}

grpc::Status AdminService::Lookup(grpc::ServerContext* context, const v1::LookupRequest* request,
                                  v1::LookupResponse* response) {
  if (const absl::Status size = CheckSizes(request->key(), {}); !size.ok()) return ToGrpc(size);
  return AskMember(
      host_, *context, response,
      [lookup = *request, deadline = DeadlineOf(*context)](Member& member, auto reply) {
        member.Lookup(lookup, deadline, std::move(reply));
      });
}

grpc::Status AdminService::GetFingers(grpc::ServerContext* context, const v1::GetFingersRequest*,
                                      v1::GetFingersResponse* response) {
  return AskMember(host_, *context, response,
                   [](Member& member, const auto& reply) { reply(member.Fingers()); });
}

grpc::Status AdminService::GetReport(grpc::ServerContext* context,
                                     const v1::GetReportRequest* request,
                                     v1::NodeReport* response) {
  return AskMember(host_, *context, response,
                   [count = request->count_keys()](Member& member, auto reply) {
                     count ? member.ReportWithCounts(std::move(reply)) : reply(member.Report());
                   });
}

grpc::Status AdminService::Leave(grpc::ServerContext* context, const v1::LeaveRequest* request,
                                 grpc::ServerWriter<v1::LeaveProgress>* writer) {
  v1::LeaveProgress progress;
  grpc::Status status = AskMember(
      host_, *context, &progress, [force = request->force()](Member& member, const auto& reply) {
        member.Leave(force, [&member, reply](const absl::Status& started) {
          started.ok() ? reply(member.LeaveProgress()) : reply(started);
        });
      });
  while (status.ok() && writer->Write(progress)) {
    std::this_thread::sleep_for(kPollEvery);
    status = AskMember(host_, *context, &progress,
                       [](Member& member, const auto& reply) { reply(member.LeaveProgress()); });
  }
  return host_.has_left ? grpc::Status::OK : status;
}

grpc::Status AdminService::Change(grpc::ServerContext* context, const v1::ChangeRequest* request,
                                  v1::ChangeResponse* response) {
  return AskMember(host_, *context, response,
                   [change = *request](Member& member, const auto& reply) {
                     member.Change(change, [reply](const absl::Status& status) {
                       status.ok() ? reply(v1::ChangeResponse()) : reply(status);
                     });
                   });
}

grpc::Status AdminService::Recover(grpc::ServerContext* context, const v1::RecoverRequest* request,
                                   v1::RecoverResponse* response) {
  return AskMember(host_, *context, response, [recover = *request](Member& member, auto reply) {
    member.Recover(recover, std::move(reply));
  });
}

grpc::Status HealthService::Check(grpc::ServerContext* context, const HealthCheckRequest* request,
                                  HealthCheckResponse* response) {
  const std::string& service = request->service();
  if (!service.empty() && service != v1::KeyValue::service_full_name() &&
      service != v1::Admin::service_full_name()) {
    return {grpc::NOT_FOUND, "there is no such service"};
  }
  bool serving = false;
  AskMember(host_, *context, &serving,
            [](Member& member, const auto& reply) { reply(!member.closing()); });
  response->set_status(serving ? HealthCheckResponse::SERVING : HealthCheckResponse::NOT_SERVING);
  return grpc::Status::OK;
}

grpc::Status HealthService::Watch(grpc::ServerContext* context, const HealthCheckRequest* request,
                                  grpc::ServerWriter<HealthCheckResponse>* writer) {
  auto last = HealthCheckResponse::UNKNOWN;
  while (!context->IsCancelled()) {
    const bool halted = host_.halted;
    HealthCheckResponse response;
    if (!Check(context, request, &response).ok()) {
      response.set_status(HealthCheckResponse::SERVICE_UNKNOWN);
    }
    if (std::exchange(last, response.status()) != response.status()) writer->Write(response);
    if (halted) break;
    std::this_thread::sleep_for(4 * kPollEvery);
  }
  return grpc::Status::OK;
}

}  // namespace chord
