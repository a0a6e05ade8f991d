#include "node/server/http/listener.h"

#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/ssl.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http.hpp>
#include <list>
#include <optional>
#include <thread>

#include "absl/algorithm/container.h"
#include "fmt/core.h"
#include "node/ring/limits.h"

namespace chord::http {
namespace {

namespace net = boost::asio;
namespace wire = boost::beast::http;
using boost::system::error_code;
using net::ip::tcp;

constexpr size_t kMostConnections = 256;
constexpr ptrdiff_t kMostHandlersForPath = 8;
constexpr uint32_t kMaxHeaderBytes = 32 << 10;
// For a whole request to arrive, and for a whole response to be taken.
constexpr std::chrono::seconds kPatience{30};
constexpr std::chrono::seconds kLinger{2};
constexpr std::chrono::milliseconds kAcceptPause{50};

class Connection;

// All but `handler` is used only on the thread that runs `io`.
struct Listener {
  void Accept(tcp::acceptor& acceptor);
  void StartHandlers(const std::string& path);

  Handler handler;
  net::io_context io{1};
  std::optional<net::ssl::context> tls;
  std::list<tcp::acceptor> acceptors;
  std::list<std::shared_ptr<Connection>> connections;  // The longest quiet first.
};

class Connection : public std::enable_shared_from_this<Connection> {
 public:
  enum class State { kTransferring, kQueued, kHandled };

  Connection(Listener& listener, tcp::socket socket)
      : listener_(listener), socket_(std::move(socket)), timer_(listener.io) {}

  State state() const { return state_; }
  bool Is(State state, const std::string& path) const {
    return state_ == state && request_.path == path;
  }

  void Start() {
    place_ = listener_.connections.insert(listener_.connections.end(), shared_from_this());
    error_code ignored;
    socket_.set_option(tcp::no_delay(true), ignored);
    if (!listener_.tls) return Read();
    CloseAfter(kPatience);
    tls_.emplace(socket_, *listener_.tls)
        .async_handshake(net::ssl::stream_base::server,
                         Then([this](error_code error) { error ? Close() : Read(); }));
  }

  void Handle() {
    state_ = State::kHandled;
    try {
      std::thread([self = shared_from_this(), this]() mutable {
        net::post(listener_.io, [self = std::move(self), response = CallHandler()]() mutable {
          self->Write(std::move(response));
          self->listener_.StartHandlers(self->request_.path);
        });
      }).detach();
    } catch (const std::system_error& error) {
      Write(Response::Text(Code::kUnavailable, error.what()));
    }
  }

  void Close() {
    if (!socket_.is_open()) return;
    error_code ignored;
    socket_.close(ignored);
    timer_.cancel();
    listener_.connections.erase(place_);
  }

 private:
  using Step = std::function<void(error_code)>;

  // A completion handler of one type, since each further type costs a copy of Beast's code.
  struct Completion {
    void operator()(error_code error, size_t /*bytes*/ = 0) const {
      if (self->socket_.is_open()) step(error);
    }
    std::shared_ptr<Connection> self;
    Step step;
  };
  Completion Then(Step step) { return {shared_from_this(), std::move(step)}; }

  void CloseAfter(std::chrono::seconds delay) {
    listener_.connections.splice(listener_.connections.end(), listener_.connections, place_);
    timer_.expires_after(delay);
    timer_.async_wait(Then([this](error_code cancelled) {
      if (!cancelled && state_ == State::kTransferring) Close();
    }));
  }

  void Read() {
    response_ = {};
    parser_.emplace();
    parser_->header_limit(kMaxHeaderBytes);
    parser_->body_limit(kMaxKeyBytes);
    CloseAfter(kPatience);
    const Completion done = Then([this](error_code error) { error ? Refuse(error) : Queue(); });
    tls_ ? wire::async_read(*tls_, input_, *parser_, done)
         : wire::async_read(socket_, input_, *parser_, done);
  }

  void Refuse(error_code error) {
    keep_alive_ = head_only_ = false;
    if (error == wire::error::body_limit) {
      return Write(Response::Text(Code::kBodyTooLarge,
                                  fmt::format("the body is over {} bytes", kMaxKeyBytes)));
    }
    if (error == wire::error::header_limit) {
      return Write(Response::Text(Code::kHeadersTooLarge,
                                  fmt::format("the headers are over {} bytes", kMaxHeaderBytes)));
    }
    const error_code ended = wire::error::end_of_stream;
    if (error == ended || error.category() != ended.category()) return Close();
    Write(Response::Text(Code::kBadRequest, "this port speaks plain HTTP/1.1: " + error.message()));
  }

  void Queue() {
    wire::request<wire::string_body> message = parser_->release();
    keep_alive_ = message.keep_alive() && message.version() == response_.version();
    head_only_ = message.method() == wire::verb::head;
    const std::string target(message.target());
    const size_t mark = target.find('?');
    request_ = {.method = head_only_ ? "GET" : std::string(message.method_string()),
                .path = target.substr(0, mark),
                .query = mark == std::string::npos ? "" : target.substr(mark + 1),
                .host = std::string(message[wire::field::host]),
                .authorization = std::string(message[wire::field::authorization]),
                .body = std::move(message.body())};
    state_ = State::kQueued;
    listener_.StartHandlers(request_.path);
  }

  // Nothing that goes wrong in showing a node is worth stopping it for.
  Response CallHandler() const {
    try {
      return listener_.handler(request_);
    } catch (const std::exception& error) {
      return Response::Text(Code::kInternalError, error.what());
    }
  }

  void Write(Response response) {
    state_ = State::kTransferring;
    response_.result(static_cast<unsigned>(response.code));
    response_.set(wire::field::content_type, response.type);
    for (const auto& [name, value] : response.headers) response_.insert(name, value);
    response_.keep_alive(keep_alive_);
    response_.content_length(response.body.size());
    if (!head_only_) response_.body() = std::move(response.body);
    CloseAfter(kPatience);
    const Completion done = Then([this](error_code error) {
      if (error) return Close();
      if (keep_alive_) return Read();
      socket_.shutdown(tcp::socket::shutdown_send, error);
      CloseAfter(kLinger);
      Drain();
    });
    tls_ ? wire::async_write(*tls_, response_, done) : wire::async_write(socket_, response_, done);
  }

  // Closing with input unread would reset the connection, and the response could be lost.
  void Drain() {
    constexpr size_t kBytes = 4 << 10;
    socket_.async_read_some(input_.prepare(kBytes),
                            Then([this](error_code ended) { ended ? Close() : Drain(); }));
  }

  Listener& listener_;
  std::list<std::shared_ptr<Connection>>::iterator place_;
  tcp::socket socket_;
  std::optional<net::ssl::stream<tcp::socket&>> tls_;
  net::steady_timer timer_;
  boost::beast::flat_buffer input_{kMaxHeaderBytes + kMaxKeyBytes};
  std::optional<wire::request_parser<wire::string_body>> parser_;
  Request request_;
  wire::response<wire::string_body> response_;
  State state_ = State::kTransferring;
  bool keep_alive_ = false;
  bool head_only_ = false;
};

void Listener::Accept(tcp::acceptor& acceptor) {
  acceptor.async_accept([this, &acceptor](error_code error, tcp::socket socket) {
    // Such as when file descriptors have run out.
    if (error) {
      const auto timer = std::make_shared<net::steady_timer>(io, kAcceptPause);
      return timer->async_wait([this, &acceptor, timer](error_code) { Accept(acceptor); });
    }
    std::make_shared<Connection>(*this, std::move(socket))->Start();
    if (connections.size() > kMostConnections) {
      const auto quiet = absl::c_find_if(
          connections, [](const auto& c) { return c->state() != Connection::State::kHandled; });
      std::shared_ptr(*quiet)->Close();
    }
    Accept(acceptor);
  });
}

void Listener::StartHandlers(const std::string& path) {
  const auto is = [&path](Connection::State state) {
    return [&path, state](const auto& connection) { return connection->Is(state, path); };
  };
  while (absl::c_count_if(connections, is(Connection::State::kHandled)) < kMostHandlersForPath) {
    const auto next = absl::c_find_if(connections, is(Connection::State::kQueued));
    if (next == connections.end()) return;
    (*next)->Handle();
  }
}

}  // namespace

absl::Status Listen(const Address& address, const std::function<void(SSL_CTX&)>& set_up_tls,
                    Handler handler) {
  if (absl::Status status = address.CheckFree(); !status.ok()) return status;
  const auto listener = std::make_shared<Listener>();
  listener->handler = std::move(handler);
  if (set_up_tls) set_up_tls(*listener->tls.emplace(net::ssl::context::tls_server).native_handle());

  error_code error;
  // A name may stand for both an IPv4 and an IPv6 address, of which this machine may lack one.
  for (const auto& found :
       tcp::resolver(listener->io).resolve(address.host, std::to_string(address.port), error)) {
    try {
      listener->Accept(listener->acceptors.emplace_back(listener->io, found.endpoint()));
    } catch (const boost::system::system_error& failure) {
      error = failure.code();
    }
  }
  if (listener->acceptors.empty()) {
    return absl::FailedPreconditionError(
        fmt::format("can't serve HTTP at {}: {}", address.ToString(), error.message()));
  }
  std::thread([listener] { listener->io.run(); }).detach();
  return absl::OkStatus();
}

}  // namespace chord::http
