#include "node/server/sockets.h"

#include <netinet/tcp.h>
#include <sys/socket.h>

#include <asio.hpp>
#include <list>

#include "fmt/core.h"

namespace chord {
namespace {

using asio::ip::tcp;

constexpr size_t kReadBytes = 256 << 10;
constexpr std::chrono::seconds kLinger{2};
constexpr std::chrono::seconds kConnectTimeout{5};
constexpr std::chrono::seconds kFirstByteTimeout{20};
constexpr std::chrono::milliseconds kAcceptPause{50};
// These find a connection whose other end vanished without a word.
constexpr int kKeepAliveSeconds = 20;
constexpr int kUnacknowledgedMs = 10000;

template <int kName>
void SetTcpOption(tcp::socket& socket, int value) {
  setsockopt(socket.native_handle(), IPPROTO_TCP, kName, &value, sizeof(value));
}

class AsioSocket final : public TcpSocket, public std::enable_shared_from_this<AsioSocket> {
 public:
  AsioSocket(EventLoop& loop, tcp::socket socket)
      : loop_(loop), socket_(std::move(socket)), timer_(loop.io()) {
    std::error_code ignored;  // Reading will fail too.
    const tcp::endpoint remote = socket_.remote_endpoint(ignored);
    peer_ = Address{remote.address().to_string(), remote.port()}.ToString();
    socket_.set_option(tcp::no_delay(true), ignored);
    socket_.set_option(tcp::socket::keep_alive(true), ignored);
    SetTcpOption<TCP_KEEPIDLE>(socket_, kKeepAliveSeconds);
    SetTcpOption<TCP_KEEPINTVL>(socket_, kKeepAliveSeconds);
    socket_.non_blocking(true, ignored);
  }

  void Start(Callbacks callbacks) override { callbacks_ = std::move(callbacks); }

  void AllowInput(bool allowed) override {
    allowed_ = allowed;
    if (!allowed || input_ended_ || std::exchange(reading_, true)) return;
    When(tcp::socket::wait_read, [this] { Read(); });
  }

  void Send(std::string& bytes) override {
    std::error_code ignored;  // Write meets it again.
    unsent_ = bytes.size() - socket_.write_some(asio::buffer(bytes), ignored);
    if (unsent_ == 0) return;
    output_ = std::move(bytes);
    When(tcp::socket::wait_write, [this] { Write(); });
  }

  size_t unsent() const override { return unsent_; }
  const std::string& peer() const override { return peer_; }

  // Closing with input unread would reset the connection, and the last reply could be lost.
  void Close() override {
    closed_ = true;
    std::error_code ignored;
    if (unsent_ > 0 || input_ended_) return End();
    socket_.shutdown(tcp::socket::shutdown_send, ignored);
    AllowInput(true);
    EndAfter(kLinger);
  }

  void Peek(std::function<void(char)> seen) override {
    EndAfter(kFirstByteTimeout);
    When(tcp::socket::wait_read, [this, seen = std::move(seen)] {
      char first = 0;
      std::error_code error;
      socket_.receive(asio::buffer(&first, 1), tcp::socket::message_peek, error);
      if (error == asio::error::would_block) return Peek(seen);
      timer_.cancel();
      if (!error) seen(first);
    });
  }

  int Release() override {
    std::error_code ignored;
    return socket_.release(ignored);
  }

 private:
  template <typename Work>
  void When(tcp::socket::wait_type ready, Work work) {
    socket_.async_wait(ready, [self = shared_from_this(), work = std::move(work)](std::error_code) {
      self->loop_.Enter();
      if (self->socket_.is_open()) work();
    });
  }

  void End() {
    std::error_code ignored;
    socket_.close(ignored);
    timer_.cancel();
  }

  void EndAfter(Duration delay) {
    timer_.expires_after(delay);
    timer_.async_wait([self = shared_from_this()](std::error_code cancelled) {
      self->loop_.Enter();
      if (!cancelled) self->End();
    });
  }

  // Into one buffer for all sockets, so that an idle one has none.
  void Read() {
    thread_local const auto buffer = std::make_unique_for_overwrite<char[]>(kReadBytes);
    reading_ = false;
    std::error_code error;
    const size_t size = socket_.read_some(asio::buffer(buffer.get(), kReadBytes), error);
    if (error != asio::error::would_block) {
      input_ended_ = static_cast<bool>(error);
      if (closed_) return error ? End() : AllowInput(true);
      if (error && error != asio::error::eof) return callbacks_.on_broken();
      callbacks_.on_input({buffer.get(), size});
    }
    AllowInput(allowed_);
  }

  void Write() {
    std::error_code error;
    unsent_ -= socket_.write_some(asio::buffer(output_) + (output_.size() - unsent_), error);
    if (error && error != asio::error::would_block) return callbacks_.on_broken();
    if (unsent_ > 0) return When(tcp::socket::wait_write, [this] { Write(); });
    std::string().swap(output_);
    callbacks_.on_sent();
  }

  EventLoop& loop_;
  tcp::socket socket_;
  asio::steady_timer timer_;
  std::string peer_;
  Callbacks callbacks_;
  bool allowed_ = false;
  bool reading_ = false;
  bool input_ended_ = false;
  bool closed_ = false;
  std::string output_;
  size_t unsent_ = 0;
};

// One attempt to connect, which ends only once.
class Dial : public std::enable_shared_from_this<Dial> {
 public:
  Dial(EventLoop& loop, Sockets::Opened done)
      : loop_(loop),
        done_(std::move(done)),
        resolver_(loop.io()),
        socket_(loop.io()),
        timer_(loop.io(), kConnectTimeout) {}

  void Start(const Address& address) {
    timer_.async_wait([self = shared_from_this()](std::error_code) { self->Finish(false); });
    // Names are looked up one at a time, so a numeric address doesn't queue with them.
    std::error_code is_name;
    const asio::ip::address numeric = asio::ip::make_address(address.host, is_name);
    if (!is_name) return Connect(std::vector{tcp::endpoint(numeric, address.port)});
    resolver_.async_resolve(
        address.host, std::to_string(address.port),
        [self = shared_from_this()](std::error_code, const tcp::resolver::results_type& found) {
          self->loop_.Enter();
          if (self->done_) self->Connect(found);
        });
  }

 private:
  template <typename Endpoints>
  void Connect(const Endpoints& endpoints) {
    asio::async_connect(socket_, endpoints,
                        [self = shared_from_this()](std::error_code error, const tcp::endpoint&) {
                          self->Finish(!error);
                        });
  }

  void Finish(bool connected) {
    loop_.Enter();
    if (!done_) return;
    timer_.cancel();
    resolver_.cancel();
    tcp::socket socket = std::move(socket_);
    if (connected) SetTcpOption<TCP_USER_TIMEOUT>(socket, kUnacknowledgedMs);
    std::exchange(done_, nullptr)(connected ? std::make_shared<AsioSocket>(loop_, std::move(socket))
                                            : nullptr);
  }

  EventLoop& loop_;
  Sockets::Opened done_;
  tcp::resolver resolver_;
  tcp::socket socket_;
  asio::steady_timer timer_;
};

}  // namespace

struct Sockets::State {
  struct Listener {
    tcp::acceptor acceptor;
    uint16_t port;
    Opened accepted;
  };

  void Accept(Listener& listener) {
    listener.acceptor.async_accept([this, &listener](std::error_code error, tcp::socket socket) {
      loop.Enter();
      if (!listener.acceptor.is_open()) return;
      // Such as when file descriptors have run out.
      if (error) return loop.After(kAcceptPause, [this, &listener] { Accept(listener); });
      listener.accepted(std::make_shared<AsioSocket>(loop, std::move(socket)));
      Accept(listener);
    });
  }

  EventLoop& loop;
  std::list<Listener> listeners;
};

Sockets::Sockets(EventLoop& loop) : state_(new State{loop}) {}
Sockets::~Sockets() = default;

absl::StatusOr<uint16_t> Sockets::Listen(const Address& address, const Opened& accepted) {
  asio::io_context& io = state_->loop.io();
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
      State::Listener& listener =
          state_->listeners.emplace_back(State::Listener{std::move(acceptor), port, accepted});
      state_->Accept(listener);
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
  std::error_code ignored;
  for (State::Listener& listener : state_->listeners) {
    if (listener.port == port) listener.acceptor.close(ignored);
  }
}

void Sockets::Connect(const Address& address, Opened connected) {
  std::make_shared<Dial>(state_->loop, std::move(connected))->Start(address);
}

}  // namespace chord
