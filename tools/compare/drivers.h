// Drivers for the interfaces that ChordKV shares with other stores.
#pragma once

#include <map>

#include "tools/bench/driver.h"

namespace chord {

// `masters` gives the address for the slots from each one on. With `await_replica`, each batch
// ends with the commands that make Redis wait for its own disk and one replica's.
std::unique_ptr<Driver> NewRedisDriver(const std::map<uint32_t, std::string>& masters,
                                       bool await_replica, size_t clients, const Dataset& data);

// One call a batch, which must be of one operation. Clients are spread over the nodes, and move on
// to the next after a failure.
struct UnaryOptions {
  std::vector<std::string> nodes;
  size_t clients = 0;
  std::chrono::milliseconds timeout{};
};
std::unique_ptr<Driver> NewGrpcDriver(const UnaryOptions& options, const Dataset& data);
std::unique_ptr<Driver> NewEtcdDriver(const UnaryOptions& options, const Dataset& data);

}  // namespace chord
