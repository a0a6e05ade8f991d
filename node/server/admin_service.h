// The services that are too rare to be worth the event loop's time. Their calls run on gRPC's own
// threads, and visit the loop for what they need.
#pragma once

#include "chord/v1/admin.grpc.pb.h"
#include "grpc/health/v1/health.grpc.pb.h"
#include "node/server/host.h"

namespace chord {

class AdminService final : public v1::Admin::Service {
 public:
  explicit AdminService(Host& host) : host_(host) {}

  grpc::Status Init(grpc::ServerContext* context, const v1::InitRequest* request,
                    v1::InitResponse* response) override;
  grpc::Status GetRing(grpc::ServerContext* context, const v1::GetRingRequest* request,
                       v1::GetRingResponse* response) override;
  grpc::Status Lookup(grpc::ServerContext* context, const v1::LookupRequest* request,
                      v1::LookupResponse* response) override;
  grpc::Status GetFingers(grpc::ServerContext* context, const v1::GetFingersRequest* request,
                          v1::GetFingersResponse* response) override;
  grpc::Status GetReport(grpc::ServerContext* context, const v1::GetReportRequest* request,
                         v1::NodeReport* response) override;
  grpc::Status Leave(grpc::ServerContext* context, const v1::LeaveRequest* request,
                     grpc::ServerWriter<v1::LeaveProgress>* writer) override;
  grpc::Status Change(grpc::ServerContext* context, const v1::ChangeRequest* request,
                      v1::ChangeResponse* response) override;
  grpc::Status Recover(grpc::ServerContext* context, const v1::RecoverRequest* request,
                       v1::RecoverResponse* response) override;

 private:
  Host& host_;
};

// gRPC's standard health check: SERVING while the node takes requests for a ring. gRPC's built-in
// one is invisible to reflection, and runs threads that compete for the loop's sockets.
class HealthService final : public grpc::health::v1::Health::Service {
 public:
  explicit HealthService(Host& host) : host_(host) {}

  grpc::Status Check(grpc::ServerContext* context,
                     const grpc::health::v1::HealthCheckRequest* request,
                     grpc::health::v1::HealthCheckResponse* response) override;
  grpc::Status Watch(grpc::ServerContext* context,
                     const grpc::health::v1::HealthCheckRequest* request,
                     grpc::ServerWriter<grpc::health::v1::HealthCheckResponse>* writer) override;

 private:
  Host& host_;
};

}  // namespace chord
