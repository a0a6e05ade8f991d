#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "chord/peer/peer.pb.h"
#include "node/replication/options.h"
#include "node/ring/basics.h"
#include "node/ring/tokens.h"
#include "node/routing/options.h"
#include "node/storage/store.h"

namespace chord {

// The world outside a node: chordd's sockets and log, or the simulator's.
// No method may call back into the node.
class Environment {
 public:
  enum class Severity { kInfo, kWarning };

  virtual ~Environment() = default;

  // May lose, delay or reorder the packet.
  virtual void Send(const std::string& address, peer::Packet packet) = 0;
  // How many bytes are waiting to go to that address.
  virtual size_t Backlog(const std::string& /*address*/) const { return 0; }
  virtual void Log(Severity severity, const std::string& message) = 0;
  // The node is done: it has stopped or left (OK), or must not go on. Whatever it has committed
  // should be made durable, and it must not be called again after this turn. NotFound means that
  // the data directory is that of a node which has left.
  virtual void Halt(const absl::Status& status) = 0;
};

struct NodeOptions {
  std::string address;
  std::string redis_address;
  std::vector<std::string> join;
  // For a node without a ring: who it was before its data was damaged, and more seeds.
  NodeId replaces = NodeId::kNone;
  std::vector<std::string> former_peers;
  TokenWish tokens;
  // A restart without them changes nothing.
  std::optional<uint32_t> vnodes;
  std::optional<double> weight;
  std::optional<std::string> zone;
  // In 2 seconds. The simulator lowers it, to make keys hot.
  uint64_t fewest_hot_requests = 256;
  RoutingOptions routing;
  ReplicationOptions replication;
};

// What every part of a node works with.
struct Surroundings {
  const NodeOptions options;
  Environment& environment;
  Store& store;
  const Clock& clock;
  Random random;

  Time now() const { return clock.now; }
  void Info(const std::string& message) const {
    environment.Log(Environment::Severity::kInfo, message);
  }
  void Warn(const std::string& message) const {
    environment.Log(Environment::Severity::kWarning, message);
  }
};

}  // namespace chord
