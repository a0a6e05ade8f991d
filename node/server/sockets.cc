#include "node/server/sockets.h"

#include <sys/socket.h>

#include <asio.hpp>
#include <atomic>
#include <list>
#include <thread>

#include "fmt/core.h"

namespace chord {
namespace {

using asio::ip::tcp;

constexpr size_t kReadBytes = 256 << 10;
constexpr std::chrono::seconds kLinger{2};
constexpr std::chrono::milliseconds kAcceptPause{50};

class AsioSocket final : public Socket, public std::enable_shared_from_this<AsioSocket> {
 public:
  AsioSocket(EventLoop& loop, tcp::socket socket)
      : loop_(loop),
        socket_(std::move(socket)),
        linger_(socket_.get_executor()),
        fd_(socket_.native_handle()) {
    std::error_code ignored;  // Reading will fail too.
    const tcp::endpoint remote = socket_.remote_endpoint(ignored);
    peer_ = Address{remote.address().to_string(), remote.port()}.ToString();
    socket_.set_option(tcp::no_delay(true), ignored);
    socket_.set_option(tcp::socket::keep_alive(true), ignored);
    socket_.non_blocking(true, ignored);
  }

  void Start(Callbacks callbacks) override { callbacks_ = std::move(callbacks); }

  void AllowInput(size_t bytes) override {
    allowed_to_ = delivered_ + bytes;
    if (bytes > 0 && paused_ && paused_.exchange(false)) OnThread([this] { AwaitInput(); });
  }

  // Most replies fit the system's buffer at once, and then need no other thread.
  void Send(std::string bytes) override {
    const size_t sent = std::max<ssize_t>(send(fd_, bytes.data(), bytes.size(), MSG_NOSIGNAL), 0);
    if (sent == bytes.size()) return;
    output_ = std::move(bytes);
    unsent_ = output_.size() - sent;
    OnThread([this] { Write(); });
  }

  size_t unsent() const override { return unsent_; }
  const std::string& peer() const override { return peer_; }

  // Closing with input unread would reset the connection, and the last reply could be lost.
  void Close() override {
    closed_ = true;
    OnThread([this] {
      std::error_code ignored;
      if (unsent_ > 0 || input_ended_) {
        socket_.close(ignored);
        return;
      }
      socket_.shutdown(tcp::socket::shutdown_send, ignored);
      draining_ = true;
      if (paused_.exchange(false)) AwaitInput();
      linger_.expires_after(kLinger);
      linger_.async_wait(
          [self = shared_from_this()](std::error_code error) { self->socket_.close(error); });
    });
  }

 private:
  template <typename Work>
  void OnThread(Work work) {
    asio::post(linger_.get_executor(), [self = shared_from_this(), work] { work(); });
  }

  template <typename Work>
  void OnLoop(Work work) {
    loop_.Post([self = shared_from_this(), work = std::move(work)]() mutable {
      if (!self->closed_) work();
    });
  }

  void AwaitInput() {
    socket_.async_wait(tcp::socket::wait_read, [self = shared_from_this()](std::error_code error) {
      if (!error) self->Read();
    });
  }

  // Into one buffer for all sockets, so that an idle one has none.
  void Read() {
    thread_local std::vector<char> buffer(kReadBytes);
    std::error_code error;
    const size_t size = socket_.read_some(asio::buffer(buffer), error);
    if (error == asio::error::would_block) return AwaitInput();
    input_ended_ = static_cast<bool>(error);
    if (draining_) return error ? static_cast<void>(linger_.cancel()) : AwaitInput();
    if (error && error != asio::error::eof) return OnLoop([this] { callbacks_.on_broken(); });
    OnLoop([this, bytes = std::string(buffer.data(), size)]() mutable {
      delivered_ += bytes.size();
      callbacks_.on_input(std::move(bytes));
    });
    if (error) return;
    received_ += size;
    if (received_ >= allowed_to_) {
      paused_ = true;
      if (received_ >= allowed_to_ || !paused_.exchange(false)) return;
    }
    AwaitInput();
  }

  void Write() {
    socket_.async_write_some(asio::buffer(output_) + (output_.size() - unsent_),
                             [this, self = shared_from_this()](std::error_code error, size_t sent) {
                               if (error) return OnLoop([this] { callbacks_.on_broken(); });
                               if (sent < unsent_) {
                                 unsent_ -= sent;
                                 return Write();
                               }
                               std::string().swap(output_);
                               unsent_ = 0;
                               OnLoop([this] { callbacks_.on_sent(); });
                             });
  }

  EventLoop& loop_;
  tcp::socket socket_;
  asio::steady_timer linger_;
  const int fd_;  // Stays open until Close, after which the loop doesn't use it.
  std::string peer_;

  // The loop's.
  Callbacks callbacks_;
  uint64_t delivered_ = 0;
  bool closed_ = false;
  // The thread's.
  uint64_t received_ = 0;
  bool input_ended_ = false;
  bool draining_ = false;
  // Both use these. The output is the thread's while some of it is unsent.
  std::atomic<uint64_t> allowed_to_ = 0;
  std::atomic<bool> paused_ = true;
  std::atomic<size_t> unsent_ = 0;
  std::string output_;
};

}  // namespace

struct Sockets::State {
  struct Listener {
    tcp::acceptor acceptor;
    asio::steady_timer pause;
    uint16_t port;
    Accepted accepted;
  };

  explicit State(EventLoop& event_loop) : loop(event_loop) {}

  void Accept(Listener& listener) {
    listener.acceptor.async_accept([this, &listener](std::error_code error, tcp::socket socket) {
      if (!error) {
        loop.Post([&listener, accepted = std::make_shared<AsioSocket>(loop, std::move(socket))] {
          listener.accepted(accepted);
        });
        return Accept(listener);
      }
      if (!listener.acceptor.is_open()) return;
      // Such as when file descriptors have run out.
      listener.pause.expires_after(kAcceptPause);
      listener.pause.async_wait([this, &listener](std::error_code) { Accept(listener); });
    });
  }

  EventLoop& loop;
  asio::io_context io{1};
  asio::executor_work_guard<asio::io_context::executor_type> work = asio::make_work_guard(io);
  std::list<Listener> listeners;
  std::jthread thread{[this] { io.run(); }};
};

Sockets::Sockets(EventLoop& loop) : state_(std::make_unique<State>(loop)) {}

Sockets::~Sockets() { state_->io.stop(); }

absl::StatusOr<uint16_t> Sockets::Listen(const Address& address, const Accepted& accepted) {
  asio::io_context& io = state_->io;
  std::error_code error;
  const auto endpoints =
      tcp::resolver(io).resolve(address.host, std::to_string(address.port), error);
  // A name may stand for both an IPv4 and an IPv6 address, of which this machine may lack one.
  uint16_t port = 0;
  for (tcp::endpoint endpoint : endpoints) {
    if (port != 0) endpoint.port(port);
    try {
      tcp::acceptor acceptor(io, endpoint);
      port = acceptor.local_endpoint().port();
      State::Listener& listener = state_->listeners.emplace_back(
          State::Listener{std::move(acceptor), asio::steady_timer(io), port, accepted});
      asio::post(io, [this, &listener] { state_->Accept(listener); });
    } catch (const std::system_error& failure) {
      error = failure.code();
      if (port == 0 && error == asio::error::address_in_use) break;
    }
  }
  if (port != 0) return port;
  return absl::FailedPreconditionError(fmt::format("can't listen on port {} of {}: {}",
                                                   address.port, address.host, error.message()));
}

void Sockets::StopListening(uint16_t port) {
  for (State::Listener& listener : state_->listeners) {
    if (listener.port != port) continue;
    asio::post(state_->io, [&listener] {
      std::error_code ignored;
      listener.acceptor.close(ignored);
    });
  }
}

void Sockets::After(Duration delay, std::function<void()> work) {
  const auto timer = std::make_shared<asio::steady_timer>(state_->io, delay);
  timer->async_wait(
      [this, timer, work = std::move(work)](std::error_code) { state_->loop.Post(work); });
}

}  // namespace chord
