#pragma once

#include "node/core/dispatcher.h"

namespace chord {

// Gathers one page of up to `limit` live records from `from` on, across as many arcs as it takes.
// It fails only if it gets nowhere; otherwise the page ends where it got to.
void ScanRing(Dispatcher& dispatcher, Position from, uint32_t limit, Time deadline,
              Dispatcher::Callback done);

}  // namespace chord
