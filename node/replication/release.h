// When a leader may answer a request whose result it has decided.
#pragma once

#include "node/replication/context.h"

namespace chord {

using InFlightKey = decltype(Leader::in_flight)::iterator;

// Answers what waited for the key's records to reach a quorum, and forgets the key if its latest
// one has.
void ReleaseKey(Context& context, Fragment& fragment, InFlightKey key);

// Answers the reads and scans that a quorum has confirmed.
void ReleaseReads(Context& context, Fragment& fragment);

}  // namespace chord
