#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "chord/v1/admin.pb.h"
#include "node/ring/recovery.h"
#include "node/ring/ring_status.h"

namespace chord {

class Endpoints;

// Founds, inspects and shrinks a ring. Calls block, and go to the first of `nodes` that answers.
// They fail with Unavailable if none does within `timeout`, and with FailedPrecondition if refused.
class Admin {
 public:
  using Progress = std::function<void(const RingStatus&)>;

  // `tls_dir` is as in ClientOptions; if it is unusable, calls fail with InvalidArgument. With an
  // application's certificate, those that change the ring fail with PermissionDenied.
  Admin(std::vector<std::string> nodes, std::chrono::milliseconds timeout,
        const std::string& tls_dir = {});
  ~Admin();

  absl::StatusOr<v1::RingSettings> Init(const v1::InitRequest& request);
  absl::StatusOr<v1::LookupResponse> Lookup(const v1::LookupRequest& request);
  absl::StatusOr<v1::GetFingersResponse> Fingers();

  // Asks every node that can be reached; needs no quorum.
  absl::StatusOr<RingStatus> Status();
  // The same without the counts of keys, which may take long.
  absl::StatusOr<RingStatus> Glance();

  // Returns once the ring is healthy with at least `nodes` up, or else its state at the timeout.
  absl::StatusOr<RingStatus> Wait(size_t nodes, const Progress& on_progress = [](auto&) {});

  // Returns once the decision is recorded; Wait tells when it has been carried out. A change of
  // weight takes an Admin of exactly one node.
  absl::Status Change(const v1::ChangeRequest& request);

  // Returns once the node has left, however long that takes while it makes progress. If it makes
  // none for `timeout`, this returns DeadlineExceeded, and the node goes on trying; Unknown means
  // that the node was lost meanwhile. It takes an Admin of exactly one node.
  absl::Status Leave(bool force, const std::function<void(uint32_t arcs_left)>& on_progress);

  // Whether most voters of each arc serve. If not, removing a node may cost writes.
  absl::StatusOr<bool> HasEveryMajority();
  // What reviving the arcs that have lost their majority would do. It changes nothing.
  absl::StatusOr<RecoveryPlan> PlanRecovery();
  // Shuts out the plan's lost nodes for good, which may lose acknowledged writes, and returns what
  // it revived. It is refused if other nodes are down by now. After Unknown, start over.
  absl::StatusOr<RecoveryPlan> Recover(const RecoveryPlan& approved);

 private:
  std::string only_node_;  // Empty if there are several.
  std::unique_ptr<Endpoints> endpoints_;
  std::chrono::milliseconds timeout_;
};

}  // namespace chord
