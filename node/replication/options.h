#pragma once

#include <chrono>

#include "node/ring/basics.h"
#include "node/storage/record.h"
#include "node/storage/store.h"

namespace chord {

// None of these matters for safety. The simulator shrinks them to reach rare paths.
struct ReplicationOptions {
  Duration election_timeout = std::chrono::milliseconds(400);
  // Unacknowledged bytes for one replica. Beyond it, the replica catches up later.
  size_t window_bytes = 16 << 20;
  // For the lists of what replicas have missed, in all.
  size_t missed_bytes = 64 << 20;
  PageLimits sync_page{.records = 2048, .bytes = 1 << 20};
  size_t concurrent_syncs = 32;
  // So many requests in 25 ms are a crowd, for which copying and sweeping take rests.
  size_t fewest_in_crowd = 16;
  Duration purge_every = std::chrono::seconds(1);
  // Listed for each fragment; any more are found by a scan.
  size_t listed_tombstones = 8192;
  // Beyond this many, a node forgets the views of the arcs that it has dropped.
  size_t dropped_fragments = 1024;
  // A leader that has used this many stamps is elected again.
  uint64_t stamps_per_term = Stamp::kMaxSeq / 2;
};

}  // namespace chord
