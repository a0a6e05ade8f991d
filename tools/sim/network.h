#pragma once

#include <functional>
#include <map>
#include <optional>
#include <utility>

#include "chord/peer/peer.pb.h"
#include "node/ring/basics.h"

namespace chord::sim {

struct NetworkBehaviour {
  Duration longest_delay = std::chrono::milliseconds(1);
  double loss = 0;
  // The share of packets that are held back for up to `longest_straggle`, and so overtaken.
  double stragglers = 0;
  Duration longest_straggle = std::chrono::milliseconds(500);
};

// Decides what becomes of each packet between two machines.
class Network {
 public:
  // Returns how long to hold a packet back, or nothing to lose it.
  using Filter =
      std::function<std::optional<Duration>(size_t from, size_t to, const peer::Packet&)>;

  explicit Network(Random& random) : random_(random) {}

  // When the packet arrives, if it does.
  std::optional<Time> Transit(size_t from, size_t to, const peer::Packet& packet, Time now);
  Duration Delay() {
    return random_.Between(behaviour.longest_delay / 10, behaviour.longest_delay);
  }

  // Cuts nest: each needs its own Mend. They work in one direction.
  void Cut(size_t from, size_t to) { ++links_[{from, to}].cuts; }
  void Mend(size_t from, size_t to) { --links_[{from, to}].cuts; }
  bool IsCut(size_t from, size_t to) { return links_[{from, to}].cuts > 0; }

  NetworkBehaviour behaviour;
  Filter filter;  // For scenarios that single out certain packets.

 private:
  struct Link {
    int cuts = 0;
    Time last_arrival;
  };

  Random& random_;
  std::map<std::pair<size_t, size_t>, Link> links_;
};

}  // namespace chord::sim
