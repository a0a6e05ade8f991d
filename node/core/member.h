#pragma once

#include <functional>
#include <optional>

#include "node/core/charter.h"
#include "node/core/chord_view.h"
#include "node/core/departure.h"
#include "node/core/dispatcher.h"
#include "node/core/identity.h"
#include "node/core/range_keeper.h"
#include "node/core/registry.h"
#include "node/core/rescue.h"
#include "node/core/scan.h"
#include "node/core/sessions.h"
#include "node/core/vetting.h"
#include "node/replication/replicator.h"
#include "node/routing/router.h"

namespace chord {

// A node that belongs to a ring: routing, replication and the dispatcher, wired together.
class Member {
 public:
  // `newcomer` says that the node has only now founded or joined the ring; `peers` are then the
  // members that it was told of, and `layout` the one.
  Member(Surroundings& surroundings, Identity& identity, bool newcomer,
         const std::vector<peer::Introduction>& peers, const v1::Layout& layout);

  // Nothing but Receive, OnLinkBroken and Advance may be called before this is true.
  bool live() const { return live_; }
  bool closing() const { return departure_.closing(); }
  bool has_left() const { return identity_.descriptor().phase() == Descriptor::LEFT; }
  // OK once it has caught up, until it stops or leaves. Otherwise the message says why not.
  absl::Status Readiness() const;
  // Whether this is the node that a client's map expects. Zeros match anything.
  bool Is(uint64_t ring_uid, NodeId node) const {
    return (ring_uid == 0 || ring_uid == identity_.ring().uid()) &&
           (node == NodeId::kNone || node == identity_.id());
  }

  // Starts a turn.
  void OnClockSet() { ring_clock_.Advance(); }
  void Receive(const peer::Packet& packet);
  void OnLinkBroken(const std::string& address);
  // Ends a turn. Returns whether there is nothing to hurry for.
  bool Advance(bool tick);

  // For the front ends. Callbacks don't run once the member is destroyed.
  void Submit(Request request, Dispatcher::Callback done) {
    dispatcher_.Submit(std::move(request), std::move(done));
  }
  // Speeds up requests that are about to be submitted.
  void Prefetch(const std::vector<Request>& requests) { surroundings_.store.PrefetchFor(requests); }
  void Prefetch(std::span<const PositionView> positions) {
    surroundings_.store.Prefetch(positions);
  }
  void Scan(RingScan scan, Dispatcher::Callback done) {
    ScanRing(dispatcher_, view_, surroundings_.clock, std::move(scan), std::move(done));
  }
  void Lookup(const v1::LookupRequest& request, Time deadline, Lookups::Callback done);
  v1::GetFingersResponse Fingers() const { return router_.Fingers(); }
  v1::GetRingResponse Ring() const;
  v1::NodeReport Report();
  void ReportWithCounts(std::function<void(v1::NodeReport)> done);
  void Leave(bool force, Registry::Done started) { departure_.Leave(force, std::move(started)); }
  v1::LeaveProgress LeaveProgress() const;
  void Change(const v1::ChangeRequest& request, Registry::Done done) {
    charter_.Change(request, std::move(done));
  }
  void Recover(const v1::RecoverRequest& request, Rescue::Done done) {
    rescue_.Recover(request, std::move(done));
  }
  void Stop() { departure_.Stop(); }

  const Partitioner& partitioner() const { return view_.partitioner(); }
  // Grows whenever the known nodes, their health or the layout change.
  uint64_t ring_epoch() const {
    return router_.directory().generation() + health_changes_ + charter_.layout().version();
  }
  const v1::RingSettings& settings() const { return identity_.ring(); }
  const v1::Layout& layout() const { return charter_.layout(); }
  const RingClock& ring_clock() const { return ring_clock_; }
  const Router& router() const { return router_; }
  Dispatcher& dispatcher() { return dispatcher_; }
  const Replicator& replicator() const { return replicator_; }

 private:
  void Start();
  void CommitToRun();
  void Tick();
  void Flush();
  void SendRouting();
  void HandleChanges();
  void SavePeers();
  void GreetSeeds();
  void CheckClock();
  void OnApplication(const peer::Packet& packet);
  void Answer(const peer::Packet& packet, const absl::StatusOr<Descriptor>& admitted);

  Surroundings& surroundings_;
  Identity& identity_;
  Router router_;
  RingClock ring_clock_;
  ChordView view_;
  Removals removals_;
  Sessions sessions_;
  Replicator replicator_;
  Dispatcher dispatcher_;
  Registry registry_;
  Charter charter_;
  RangeKeeper range_keeper_;
  Departure departure_;
  Rescue rescue_;

  std::optional<Vetting> vetting_;
  Lsn run_committed_at_ = 0;
  bool live_ = false;

  uint64_t health_changes_ = 0;
  uint64_t seen_generation_ = 0;
  uint64_t saved_generation_ = 0;
  Time next_save_;
  Time next_greeting_;
  uint64_t work_done_ = 0;
  bool clock_warned_ = false;
  absl::btree_set<NodeId> applicants_;
  absl::btree_set<NodeId> reported_down_;
};

}  // namespace chord
