#pragma once

#include <deque>
#include <functional>

#include "node/core/charter.h"

namespace chord {

// One node's part of `chord recover`. What to do is decided outside; see node/ring/recovery.h.
class Rescue {
 public:
  using Done = std::function<void(absl::StatusOr<v1::RecoverResponse>)>;

  Rescue(Surroundings& surroundings, const Identity& identity, Replicator& replicator,
         Charter& charter, Removals& removals)
      : surroundings_(surroundings),
        identity_(identity),
        replicator_(replicator),
        charter_(charter),
        removals_(removals) {}

  void Recover(const v1::RecoverRequest& request, Done done);
  // Answers those whose changes have reached the disk.
  void Advance();

 private:
  struct Answer {
    Lsn after = 0;
    v1::RecoverResponse response;
    Done done;
  };

  absl::Status Check(const v1::RecoverRequest& request) const;

  Surroundings& surroundings_;
  const Identity& identity_;
  Replicator& replicator_;
  Charter& charter_;
  Removals& removals_;
  std::deque<Answer> answers_;
};

}  // namespace chord
