#pragma once

#include <deque>
#include <map>
#include <vector>

#include "absl/functional/function_ref.h"
#include "node/replication/request.h"

namespace chord {

// What a leader keeps for the keys that are being watched: the requests that wait for a change, and
// the latest changes, so that a watcher misses none between one request and its next. All of it
// may be lost, since each request says what its watcher has seen.
class Watches {
 public:
  bool empty() const { return keys_.empty(); }

  // Starts or goes on listing the changes of a settled key. Takes the request, for `longest` at
  // most, if its watcher has seen `current` already. If the tombstone is listed, it replaces an
  // absent `current`.
  bool Park(Request& request, Record& current, Time now, Duration longest);

  // Every write passes through both. Commit answers the parked requests.
  void Note(const Record& record);
  void Commit(PositionView position, absl::FunctionRef<bool(Stamp)> on_quorum,
              std::vector<Answer>& answers);

  // The listed changes that the watcher hasn't seen, up to `current`, which is on a quorum.
  std::unique_ptr<Page> Changes(const Request& request, const Record& current) const;

  // These return the requests that must be submitted again, and those that have lost their leader.
  std::vector<Request> Tick(Time now);
  std::vector<Request> Close(const Arc& arc);

 private:
  struct Key {
    std::deque<Record> changes;
    size_t bytes = 0;
    Stamp committed;
    std::vector<std::pair<Request, Time>> parked;
    Time asked_at;
  };

  std::map<Position, Key, std::less<>> keys_;
  Time next_tick_;
};

}  // namespace chord
