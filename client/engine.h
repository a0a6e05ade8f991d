#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "chord/v1/admin.grpc.pb.h"
#include "client/call.h"
#include "client/connection.h"
#include "node/ring/ring_map.h"
#include "node/rpc/endpoints.h"

namespace chord {

// Routes operations over connections, on one background thread. An operation goes to its key's
// leader if that connection is open, and otherwise to any node, which forwards it. So a stale map
// or a leader that this client can't reach costs only a hop.
class Engine final : private Connection::Owner {
 public:
  Engine(const ClientOptions& options, Dialer& dialer);
  ~Engine() override;

  void Start(std::vector<Op> ops, std::function<void(std::vector<OpResult>)> done,
             Duration timeout);

  // If the ring is known by now, adds its nodes that are up, and returns its uid. Otherwise 0.
  uint64_t ShareRing(Endpoints& endpoints);

 private:
  struct RingFetch {
    grpc::ClientContext context;
    std::unique_ptr<grpc::ClientAsyncResponseReader<v1::GetRingResponse>> reader;
    v1::GetRingResponse response;
    grpc::Status status;
  };

  void Finish(OpRef first, OpRef last) override;
  void Retry(OpRef op) override { unrouted_.push_back(op); }
  void Doubt() override { doubtful_ = true; }
  void OnTlsMismatch(const absl::Status& cause) override;

  void Run();
  void Proceed(Time now);
  void Expire(Time now);
  bool Stopped();
  void RunCallbacks(std::unique_lock<std::mutex>& lock);

  Connection& ConnectionTo(const std::string& address);
  Connection* AnyUsable(Time now);
  Connection* LeaderOf(const Op& op);  // For a stale read, each replica in turn.
  void Route(Time now);

  void FetchRing(Time now);
  void OnRing();

  const ClientOptions options_;
  Dialer& dialer_;
  grpc::CompletionQueue queue_;

  std::mutex mutex_;
  std::map<std::string, Connection> connections_;
  std::vector<Connection*> entries_;  // Where to enter the ring, best first.
  std::vector<OpRef> unrouted_;
  std::vector<std::unique_ptr<Call>> finished_;
  size_t unfinished_ops_ = 0;
  Time earliest_deadline_ = Time::max();
  bool stopping_ = false;

  std::optional<RingMap> ring_;
  std::vector<Id> tokens_;            // Ascending,
  std::vector<Connection*> leaders_;  // and who leads up to each; null if nobody.
  size_t stale_reads_ = 0;
  bool doubtful_ = true;
  Time next_fetch_;
  size_t fetches_ = 0;
  std::unique_ptr<RingFetch> fetch_;
  Completion on_ring_ = [this](bool) { OnRing(); };

  std::thread thread_;
};

}  // namespace chord
