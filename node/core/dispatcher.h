#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "node/core/chord_view.h"
#include "node/core/coalescer.h"
#include "node/core/environment.h"
#include "node/core/request_stats.h"
#include "node/replication/replicator.h"
#include "node/routing/router.h"

namespace chord {

// Takes each request to its key's leader, and brings the result back.
//
// The node that a client called does all the asking: any other node either leads the key or says
// whom to try next. So that node always knows whether a write may have been applied, and it tries
// again only when it certainly wasn't.
class Dispatcher {
 public:
  // Never gets kNotLeader. It may run before Submit returns.
  using Callback = std::function<void(Result)>;
  using Mail = std::vector<std::pair<NodeId, peer::Forwarding>>;

  Dispatcher(Surroundings& surroundings, Router& router, ChordView& view, Replicator& replicator);

  void Submit(Request request, Callback done);
  // For gets that need no request; GetRun puts these together. `ready` runs within Flush.
  bool Foresee(PositionView position) { return !closed_ && replicator_.Foresee(position); }
  void AfterChecks(std::function<void(Round)> ready);
  Record Read(PositionView position, Round round);
  void CountReads(Time began, size_t found, size_t missing);
  Time now() const { return surroundings_.now(); }

  // Makes requests from clients fail, unapplied, instead of starting or waiting.
  void Close() { closed_ = true; }

  void Receive(NodeId from, const peer::Forwarding& message);
  void OnHealthChange(NodeId node);
  void Tick();
  // Handles the replicator's answers, and returns the messages to send.
  Mail Flush();

  bool idle() const {
    return free_.size() == slots_.size() && coalescer_.idle() && checking_.empty();
  }
  // Whether Flush has started requests that the replicator must see in this turn.
  bool has_work() const { return has_work_; }
  const HotKeys& hot_keys() const { return hot_keys_; }
  const Coalescer& coalescer() const { return coalescer_; }
  const RequestStats& stats() const { return stats_; }
  size_t under_way() const { return slots_.size() - free_.size(); }

 private:
  // One pass over the nodes that might lead a key.
  struct Search {
    NodeList next;
    NodeList tried;
    bool located = false;     // The ring's owners of the key are among `next` or `tried`.
    bool found_view = false;  // A node in the key's view has answered.
    int repeats = 0;
  };
  enum class State : uint8_t {
    kFree,
    kChecking,
    kLocal,
    kLookingUp,
    kProbing,
    kForwarded,
    kResting
  };
  struct Slot {
    State state = State::kFree;
    uint32_t index = 0;
    Request request;
    Callback done;
    NodeId peer = NodeId::kNone;  // Being probed, or asked.
    Time began;
    Time since;  // In this state.
    uint32_t hops = 0;
    int passes = 0;
    std::unique_ptr<Search> search;
    bool from_peer = false;  // Then it is not sent on.
    bool counts = false;     // In the stats.
  };
  struct Outgoing {
    peer::Forwarding message;
    size_t bytes = 0;
    size_t full_bytes = 0;  // Of this turn's earlier messages.
  };

  void Admit(Request request, bool from_peer, Callback done);
  void Run(Request request, bool from_peer, bool counts, Callback done);
  // Leaves the request alone if there is no room.
  Slot* Allocate(Request& request);
  void Prefetch(size_t index) const;
  void Enter(Slot& slot, State state);
  Slot* Find(uint64_t ticket, State state);
  void Finish(Slot& slot, Result result);
  void Refuse(const Request& request, Outcome outcome, bool counts, const Callback& done);

  void TryHere(Slot& slot);
  void ReadChecked(Round answered);
  void OnChecked(Slot& slot, Round round);
  void Redirect(PositionView position, peer::ForwardedResult& result);
  void StartSearch(Slot& slot);
  void FollowRedirect(Slot& slot, const peer::ForwardedResult& redirect);
  void TryNext(Slot& slot);
  // Returns false if a lookup has taken over.
  bool Locate(Slot& slot);
  void Forward(Slot& slot, NodeId to);
  void OnPeerLost(Slot& slot);
  void TickSlot(Slot& slot);

  void OnRequest(NodeId from, const Request& request);
  void OnResult(const peer::ForwardedResult& forwarded);
  void AnswerPeer(NodeId peer, const Request& request, Result result);
  peer::Forwarding& MessageTo(NodeId node, size_t bytes);
  size_t Backlog(NodeId node) const;

  Surroundings& surroundings_;
  Router& router_;
  ChordView& view_;
  Replicator& replicator_;

  RequestStats stats_;
  HotKeys hot_keys_;
  Coalescer coalescer_;
  bool has_work_ = false;
  std::deque<Slot> slots_;
  std::vector<uint32_t> free_;
  size_t searches_ = 0;  // Only slots that have one wait for a peer or for time.
  size_t bytes_ = 0;
  uint64_t last_attempt_;
  bool closed_ = false;
  std::deque<std::pair<Round, std::function<void(Round)>>> checking_;
  std::deque<std::pair<Round, Slot*>> checking_slots_;
  std::vector<Answer> answers_;
  std::map<NodeId, Outgoing> outgoing_;
  Mail full_;
};

}  // namespace chord
