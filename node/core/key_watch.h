#pragma once

#include <vector>

#include "node/replication/request.h"

namespace chord {

// One watcher's place in a key's changes. Its owner submits Next, passes the answer to Accept, and
// does so again when it is ready for more. Nothing but this remembers the watch, so it follows the
// key to any leader, and may be resumed on any node.
class KeyWatch {
 public:
  // Starts with the key's current state.
  explicit KeyWatch(PositionView position) : seen_(Record::Absent(position)) {}
  // Starts after a state that was delivered before.
  KeyWatch(PositionView position, bool existed, Stamp revision);

  Request Next(Time deadline) const;

  // The states that are news, as values and tombstones. Their revisions only grow.
  std::vector<Record> Accept(const Page& changes);

 private:
  Record seen_;
  bool started_ = false;
};

}  // namespace chord
