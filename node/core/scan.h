// Requests that span many arcs.
#pragma once

#include "node/core/dispatcher.h"

namespace chord {

struct RingScan {
  RequestKind kind = RequestKind::kScan;  // Or any other that spans keys.
  std::vector<Arc> arcs;                  // Ascending and disjoint.
  uint32_t limit = 1000;                  // Of a scan's live records.
  Duration timeout{};
};

// A scan gathers one page, which ends at the end of the keyspace once nothing is left. It fails
// only if it gets nowhere in time; otherwise the page ends where it got to.
//
// A count or a clear goes on to the end, for as long as no arc takes longer than the timeout.
void ScanRing(Dispatcher& dispatcher, const RingView& ring, const Clock& clock, RingScan scan,
              Dispatcher::Callback done);

}  // namespace chord
