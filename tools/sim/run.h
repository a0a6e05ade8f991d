#pragma once

#include <cstdint>
#include <map>
#include <ostream>
#include <string>

namespace chord::sim {

using Counters = std::map<std::string, uint64_t, std::less<>>;

struct RunResult {
  std::string failure;  // Empty if the run passed.
  Counters counters;
};

// One whole run. The seed picks the ring's configuration, the workload and the faults. The faults
// then end, and the ring must become ideal, with a linearizable history.
RunResult RunSeed(uint64_t seed, std::ostream* trace = nullptr, bool trace_packets = false);

}  // namespace chord::sim
