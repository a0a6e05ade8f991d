// How an ordered ring's ranges follow the data: when they split, and how they merge and move.
#pragma once

#include <string>
#include <vector>

#include "node/ring/descriptor.h"

namespace chord {

struct Range {
  v1::Shard shard;
  uint64_t keys = 0;
};

// The layout's ranges, without counts. There is at least one.
std::vector<Range> RangesOf(const v1::Layout& layout);

// How many keys a range should have. It is cut once it has more than twice as many.
uint64_t RangeSize(const std::vector<Range>& ranges, const std::vector<Descriptor*>& nodes);
inline bool IsOversized(const Range& range, uint64_t size) { return range.keys > 2 * size; }

// Cuts a range into parts of about `size`, as it is given the range's keys in order. The parts stay
// where the range is, so this moves no data.
class RangeCutter {
 public:
  // `last_number` is the highest that any range has.
  RangeCutter(const Range& range, uint64_t size, uint32_t& last_number);

  void Add(std::string_view key);
  const std::vector<Range>& parts() const { return parts_; }

 private:
  uint64_t part_size_;
  uint64_t parts_wanted_;
  uint32_t& last_number_;
  std::string last_key_;
  std::vector<Range> parts_;
};

// Merges small neighbours and, if some node has too much, moves ranges until none has. Pinned ones
// stay at their nodes.
void ArrangeRanges(const v1::RingSettings& ring, const std::vector<Descriptor*>& nodes,
                   std::vector<Range>& ranges);

}  // namespace chord
