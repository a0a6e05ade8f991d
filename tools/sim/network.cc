#include "tools/sim/network.h"

namespace chord::sim {

std::optional<Time> Network::Transit(size_t from, size_t to, const peer::Packet& packet, Time now) {
  Link& link = links_[{from, to}];
  if (link.cuts > 0 || random_.Chance(behaviour.loss)) return std::nullopt;
  const std::optional<Duration> held = filter ? filter(from, to, packet) : Duration();
  if (!held) return std::nullopt;
  if (*held > Duration()) return now + *held;
  if (random_.Chance(behaviour.stragglers)) {
    return now + random_.Between({}, behaviour.longest_straggle);
  }
  return link.last_arrival = std::max(link.last_arrival, now + Delay());
}

}  // namespace chord::sim
