#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "node/server/complaints.h"
#include "node/server/host.h"
#include "node/server/redis/command.h"
#include "node/server/server.h"
#include "node/server/sockets.h"

namespace chord {

// Serves the Redis protocol on the event loop, and keeps its clients' memory within bounds.
//
// Nothing tells a cluster client's connection from a plain one's, yet SCAN must give the first
// only this node's keys, and only MOVED tells it of a new node. So unless all clients are
// redirected, CLUSTER SLOTS names a second port, on which they are.
class RedisService {
 public:
  RedisService(Host& host, const ServerOptions& options);
  ~RedisService();

  // Returns the address for cluster clients.
  absl::StatusOr<std::string> Listen();

  // Lets it notice that the node has begun or ceased to serve.
  void OnHostChanged();

 private:
  struct Connection;

  void Accept(std::shared_ptr<Socket> socket, bool cluster_client);
  void LimitTimeToAuthenticate(Connection& connection);
  void Wake(Connection& connection);
  void ProceedWoken();
  void Proceed(Connection& connection);
  void Drop(Connection& connection);
  void Account(Connection& connection, size_t bytes);
  void ShedHogs();

  Host& host_;
  const RedisOptions options_;
  const std::shared_ptr<TlsDir> tls_;
  Complaints complaints_{host_.loop.clock(), "refusing the Redis client at"};
  redis::Service service_;
  Sockets sockets_;
  uint16_t cluster_port_ = 0;
  absl::flat_hash_map<Connection*, std::unique_ptr<Connection>> connections_;
  std::vector<Connection*> woken_;
  size_t bytes_ = 0;
  bool shedding_due_ = false;
};

}  // namespace chord
