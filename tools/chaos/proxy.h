#pragma once

#include <sys/types.h>

#include <memory>
#include <string>

#include "absl/status/status.h"
#include "node/ring/basics.h"

namespace chord::chaos {

// Stands in front of every node, at the address that the node advertises, and tells by each
// connection's socket which node dialled it. A node sends to another only over a connection that
// it dialled, so each direction of each link can be cut or slowed on its own, without root.
// Thread-safe; it runs a thread of its own.
class Proxy {
 public:
  Proxy();
  ~Proxy();

  absl::Status Forward(size_t node, const std::string& advertised, const std::string& listening);
  void SetProcess(size_t node, pid_t pid);

  // Cuts nest. A cut connection holds its bytes back, as TCP would, and with `reset` breaks
  // instead of delivering them.
  void Cut(size_t from, size_t to);
  void Mend(size_t from, size_t to, bool reset);
  // For all that this node sends to other nodes, or they to it.
  void SetDelay(size_t node, Duration delay);

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace chord::chaos
