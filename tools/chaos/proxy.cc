#include "tools/chaos/proxy.h"

#include <asio.hpp>
#include <deque>
#include <list>
#include <map>
#include <thread>

#include "fmt/core.h"
#include "node/rpc/address.h"
#include "tools/chaos/socket_owner.h"

namespace chord::chaos {
namespace {

using asio::ip::tcp;
using SteadyClock = std::chrono::steady_clock;

constexpr size_t kChunkBytes = 64 << 10;
constexpr size_t kMostChunksHeld = 256;

tcp::endpoint EndpointOf(const std::string& text) {
  const Address address = *Address::Parse(text);
  return {asio::ip::make_address(address.host), address.port};
}

}  // namespace

struct LinkState {
  int cuts = 0;
  Duration delay{};
};

// One connection through the proxy. Its pending handlers keep it alive.
class Relay : public std::enable_shared_from_this<Relay> {
 public:
  Relay(tcp::socket caller, const LinkState& link)
      : link_(link),
        sockets_{tcp::socket(caller.get_executor()), std::move(caller)},
        pipes_{Pipe(sockets_[1], sockets_[0]), Pipe(sockets_[0], sockets_[1])} {}

  const LinkState& link() const { return link_; }

  void Connect(const tcp::endpoint& target) {
    sockets_[0].async_connect(target, [self = shared_from_this()](const asio::error_code& error) {
      if (error) return self->Close();
      asio::error_code ignored;
      for (tcp::socket& socket : self->sockets_) socket.set_option(tcp::no_delay(true), ignored);
      self->Resume();
    });
  }

  void Resume() {
    for (Pipe& pipe : pipes_) Pump(pipe);
  }

  void Close() {
    asio::error_code ignored;
    for (tcp::socket& socket : sockets_) socket.close(ignored);
  }

 private:
  struct Chunk {
    std::string bytes;  // Empty for the end of the stream.
    SteadyClock::time_point due;
  };
  struct Pipe {
    Pipe(tcp::socket& source, tcp::socket& sink)
        : from(source), to(sink), timer(source.get_executor()) {}
    tcp::socket& from;
    tcp::socket& to;
    asio::steady_timer timer;
    std::vector<char> buffer = std::vector<char>(kChunkBytes);
    std::deque<Chunk> held;
    bool reading = false;  // Stays set once the stream has ended.
    bool writing = false;
  };

  void Pump(Pipe& pipe) {
    if (!pipe.to.is_open()) return;
    if (!pipe.reading && pipe.held.size() < kMostChunksHeld) Read(pipe);
    if (pipe.writing || pipe.held.empty()) return;
    pipe.writing = true;
    const auto again = [self = shared_from_this(), &pipe](const asio::error_code&) {
      pipe.writing = false;
      self->Pump(pipe);
    };
    const Chunk& next = pipe.held.front();
    if (link_.cuts > 0 || SteadyClock::now() < next.due) {
      pipe.timer.expires_at(link_.cuts > 0 ? SteadyClock::now() + std::chrono::milliseconds(20)
                                           : next.due);
      return pipe.timer.async_wait(again);
    }
    if (next.bytes.empty()) return Close();
    asio::async_write(pipe.to, asio::buffer(next.bytes),
                      [this, &pipe, again](const auto& error, size_t) {
                        pipe.held.pop_front();
                        if (error) Close();
                        again(error);
                      });
  }

  void Read(Pipe& pipe) {
    pipe.reading = true;
    pipe.from.async_read_some(
        asio::buffer(pipe.buffer),
        [self = shared_from_this(), &pipe](const asio::error_code& error, size_t size) {
          pipe.reading = static_cast<bool>(error);
          pipe.held.push_back({{pipe.buffer.data(), size}, SteadyClock::now() + self->link_.delay});
          self->Pump(pipe);
        });
  }

  const LinkState& link_;
  std::array<tcp::socket, 2> sockets_;  // To the node, and from the caller.
  std::array<Pipe, 2> pipes_;
};

class Proxy::Impl {
 public:
  ~Impl() {
    io.stop();
    thread.join();
  }

  void Accept(tcp::acceptor& acceptor, size_t node, const tcp::endpoint& target) {
    acceptor.async_accept(
        [this, &acceptor, node, target](asio::error_code error, tcp::socket caller) {
          const std::optional<size_t> from =
              FindSocketOwner(processes, caller.remote_endpoint(error), acceptor.local_endpoint());
          const auto relay =
              std::make_shared<Relay>(std::move(caller), from ? links[{*from, node}] : client_link);
          std::erase_if(relays, [](const std::weak_ptr<Relay>& old) { return old.expired(); });
          relays.push_back(relay);
          relay->Connect(target);
          Accept(acceptor, node, target);
        });
  }

  // All but `io` belong to the thread.
  std::map<std::pair<size_t, size_t>, LinkState> links;
  const LinkState client_link{};
  asio::io_context io;
  std::list<tcp::acceptor> acceptors;
  std::vector<pid_t> processes;
  std::vector<std::weak_ptr<Relay>> relays;
  std::thread thread{[this] {
    const auto keep_running = asio::make_work_guard(io);
    io.run();
  }};
};

Proxy::Proxy() : impl_(std::make_unique<Impl>()) {}
Proxy::~Proxy() = default;

absl::Status Proxy::Forward(size_t node, const std::string& advertised,
                            const std::string& listening) {
  try {
    tcp::acceptor front(impl_->io, EndpointOf(advertised));
    // Otherwise every caller would pass for a client, and no link would ever be cut.
    if (!FindSocketOwner({getpid()}, front.local_endpoint(), {})) {
      return absl::FailedPreconditionError(
          "can't tell which process has a socket; that needs /proc and the kernel's tcp_diag");
    }
    asio::post(impl_->io, [impl = impl_.get(), node, target = EndpointOf(listening),
                           acceptor = std::move(front)]() mutable {
      impl->Accept(impl->acceptors.emplace_back(std::move(acceptor)), node, target);
    });
  } catch (const std::system_error& error) {
    return absl::FailedPreconditionError(
        fmt::format("can't listen on {}: {}", advertised, error.what()));
  }
  return absl::OkStatus();
}

void Proxy::SetProcess(size_t node, pid_t pid) {
  asio::post(impl_->io, [impl = impl_.get(), node, pid] {
    impl->processes.resize(std::max(impl->processes.size(), node + 1));
    impl->processes[node] = pid;
  });
}

void Proxy::Cut(size_t from, size_t to) {
  asio::post(impl_->io, [impl = impl_.get(), from, to] { ++impl->links[{from, to}].cuts; });
}

void Proxy::Mend(size_t from, size_t to, bool reset) {
  asio::post(impl_->io, [impl = impl_.get(), from, to, reset] {
    LinkState& link = impl->links[{from, to}];
    --link.cuts;
    for (const std::weak_ptr<Relay>& weak : impl->relays) {
      const std::shared_ptr<Relay> relay = weak.lock();
      if (reset && relay && &relay->link() == &link) relay->Close();
    }
  });
}

void Proxy::SetDelay(size_t node, Duration delay) {
  asio::post(impl_->io, [impl = impl_.get(), node, delay] {
    for (size_t other = 0; other < impl->processes.size(); ++other) {
      impl->links[{node, other}].delay = impl->links[{other, node}].delay = delay;
    }
  });
}

}  // namespace chord::chaos
