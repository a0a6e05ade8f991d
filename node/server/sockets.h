// TCP on the event loop, for peers and for the front ends that don't speak gRPC.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "node/rpc/address.h"
#include "node/server/event_loop.h"

namespace chord {

// All calls are made on the loop, and all callbacks run there, but never from inside a call.
class Socket {
 public:
  struct Callbacks {
    std::function<void(std::string_view bytes)> on_input;  // Empty once the peer has sent all.
    std::function<void()> on_sent;                         // unsent() has fallen to 0.
    std::function<void()> on_broken;
  };

  virtual ~Socket() = default;

  virtual void Start(Callbacks callbacks) = 0;
  // It reads nothing until this allows it.
  virtual void AllowInput(bool allowed) = 0;
  // Only while unsent() is 0. It may take the bytes away.
  virtual void Send(std::string& bytes) = 0;
  virtual size_t unsent() const = 0;
  // No callback runs after this. What the system has taken is still delivered, but not the rest.
  virtual void Close() = 0;
  virtual const std::string& peer() const = 0;
};

class TcpSocket : public Socket {
 public:
  // Instead of Start: waits for the first byte, and leaves it unread. Without one, it just closes.
  virtual void Peek(std::function<void(char first)> seen) = 0;
  // Instead of Start: gives up the file descriptor, or -1.
  virtual int Release() = 0;
};

class Sockets {
 public:
  using Opened = std::function<void(std::shared_ptr<TcpSocket>)>;

  explicit Sockets(EventLoop& loop);
  ~Sockets();

  // Returns the port, which the system chooses if the address has 0.
  absl::StatusOr<uint16_t> Listen(const Address& address, const Opened& accepted);
  void StopListening(uint16_t port);
  // Looks the name up afresh. Gives null if it fails.
  void Connect(const Address& address, Opened connected);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace chord
