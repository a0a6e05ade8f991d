#pragma once

#include <functional>
#include <map>
#include <vector>

#include "node/core/hot_keys.h"
#include "node/core/request_stats.h"
#include "node/replication/request.h"

namespace chord {

// Stands before the dispatcher for requests on hot keys, so that one key can't take over a node.
//
// One get of a key is under way at a time. Those that arrive meanwhile all share the next, which
// starts after they did, so each is still linearizable. And a key may have only so much in flight.
class Coalescer {
 public:
  using Callback = std::function<void(Result)>;
  // Runs a request. One from a peer is not sent on, if this node doesn't lead its key.
  using Run = std::function<void(Request, bool from_peer, Callback)>;

  // It counts clients' gets in `stats`, and whatever it refuses. `run` is to count the rest.
  Coalescer(const Clock& clock, RequestStats& stats, Run run)
      : clock_(clock), stats_(stats), run_(std::move(run)) {}

  void Submit(Request request, bool from_peer, Callback done);
  // Starts the gets that this turn has gathered. Returns whether there were any.
  bool Flush();
  void Tick();

  bool idle() const { return keys_.empty(); }
  uint64_t gets_shared() const { return gets_shared_; }

 private:
  struct Rider {
    Time began;
    Time deadline;
    Callback done;
  };
  struct Key {
    Record subject;
    std::vector<Rider> riding;
    std::vector<Rider> waiting;
    bool getting = false;
    size_t others = 0;
    size_t other_bytes = 0;
  };
  using Keys = std::map<std::pair<Position, bool>, Key>;

  void OnGot(Keys::iterator key, const Result& result);
  void Answer(const Rider& rider, bool from_peer, Result result);

  const Clock& clock_;
  RequestStats& stats_;
  Run run_;
  Keys keys_;
  Keys::iterator last_ = keys_.end();
  uint64_t gets_shared_ = 0;
};

}  // namespace chord
