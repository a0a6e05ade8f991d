#pragma once

#include <optional>
#include <vector>

#include "absl/container/btree_map.h"
#include "node/core/charter.h"
#include "node/ring/ranges.h"

namespace chord {

// In an ordered ring, the register's leader surveys the ranges again and again: it counts their
// keys, cuts the large ones, and records how they should merge and move. Replication then moves
// the data, as it does for any other change of placement.
class RangeKeeper {
 public:
  RangeKeeper(Surroundings& surroundings, const Router& router, ChordView& view,
              Dispatcher& dispatcher, Registry& registry, const Charter& charter)
      : surroundings_(surroundings),
        router_(router),
        view_(view),
        dispatcher_(dispatcher),
        registry_(registry),
        charter_(charter) {}

  void Tick();
  // Someone is waiting for the ring to settle.
  void Hurry() { hurried_ = true; }
  // How long ago the last survey began, if it found nothing to do.
  std::optional<Duration> SettledAgo();

 private:
  struct Survey {
    Time started;
    uint64_t epoch = 0;
    uint64_t version = 0;
    std::vector<Range> ranges;
    size_t uncounted = 0;
    bool failed = false;
    uint64_t size = 0;
    uint32_t last_number = 0;
    size_t next = 0;  // The ranges before this one are in `cut`.
    std::vector<Range> cut;
    std::optional<RangeCutter> cutter;
  };

  // Grows with each change of the layout or of a node.
  uint64_t Epoch();
  Arc ArcOf(size_t range) const;
  void Count();
  void Measure();
  void CutNext();
  void ReadKeys(Arc arc);
  void Record();
  void End(bool settled);

  Surroundings& surroundings_;
  const Router& router_;
  ChordView& view_;
  Dispatcher& dispatcher_;
  Registry& registry_;
  const Charter& charter_;

  // The directory drops cached nodes and learns them again, which is no news.
  absl::btree_map<NodeId, uint64_t> versions_seen_;
  std::optional<Survey> survey_;
  std::optional<Time> settled_at_;
  uint64_t settled_epoch_ = 0;
  Time ended_at_;
  Duration took_{};
  bool hurried_ = false;
};

}  // namespace chord
