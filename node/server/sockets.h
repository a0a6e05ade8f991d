// TCP for the front ends that don't speak gRPC. The event loop can wait only on gRPC's queue, so
// another thread waits for these sockets, and posts what happens to the loop.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "node/rpc/address.h"
#include "node/server/event_loop.h"

namespace chord {

// All calls are made on the loop, and all callbacks run there.
class Socket {
 public:
  struct Callbacks {
    std::function<void(std::string bytes)> on_input;  // Empty once the peer has sent all.
    std::function<void()> on_sent;                    // unsent() has fallen to 0.
    std::function<void()> on_broken;
  };

  virtual ~Socket() = default;

  virtual void Start(Callbacks callbacks) = 0;
  // Lets it read about this much beyond what it has delivered. It reads nothing otherwise.
  virtual void AllowInput(size_t bytes) = 0;
  // Only while unsent() is 0.
  virtual void Send(std::string bytes) = 0;
  virtual size_t unsent() const = 0;
  // No callback runs after this. What the system has taken is still delivered, but not the rest.
  virtual void Close() = 0;

  virtual const std::string& peer() const = 0;
};

class Sockets {
 public:
  using Accepted = std::function<void(std::shared_ptr<Socket>)>;

  explicit Sockets(EventLoop& loop);
  ~Sockets();

  // Returns the port, which the system chooses if the address has 0.
  absl::StatusOr<uint16_t> Listen(const Address& address, const Accepted& accepted);
  void StopListening(uint16_t port);

  // Runs `work` on the loop after the delay.
  void After(Duration delay, std::function<void()> work);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace chord
