#include "node/server/redis_service.h"

#include "node/security/password.h"
#include "node/server/redis/session.h"
#include "node/server/tls_socket.h"
#include "spdlog/spdlog.h"

namespace chord {
namespace {

using std::chrono::seconds;

constexpr uint16_t kClusterPortDistance = 10000;
constexpr seconds kTimeToAuthenticate{30};
constexpr size_t kReadAhead = 256 << 10;
// Many clients send a whole pipeline before they read, so input is taken while output is stuck.
constexpr size_t kMostInput = 64 << 20;

// For all connections together. Beyond the first, those that are stuck are closed; beyond the
// second, any, the largest first.
constexpr size_t kSoftLimit = 256 << 20;
constexpr size_t kHardLimit = 1 << 30;
constexpr size_t kSmallestHog = 64 << 10;
constexpr seconds kStuckAfter{2};
constexpr seconds kDeadlockedAfter{30};
constexpr std::chrono::milliseconds kShedEvery{250};

}  // namespace

struct RedisService::Connection {
  Connection(RedisService& owner, std::shared_ptr<Socket> accepted, bool cluster_client)
      : socket(std::move(accepted)),
        session(owner.service_, {.address = socket->peer(), .cluster_aware = cluster_client},
                [this, &owner] { owner.Wake(*this); }) {}

  std::shared_ptr<Socket> socket;  // Null once it is closed.
  redis::Session session;
  bool woken = false;
  bool input_ended = false;
  size_t bytes = 0;
  size_t last_unsent = 0;
  Time moved_at;  // When the client last sent or took something that let it get on.
};

RedisService::RedisService(Host& host, const ServerOptions& options)
    : host_(host),
      options_(options.redis),
      tls_(options.tls),
      service_{.clock = host.loop.clock()},
      sockets_(host.loop) {
  if (!options.password) return;
  service_.check_password = [this, file = options.password](const redis::ClientState& client,
                                                            std::string_view attempt) {
    const bool matches = file->current()->Matches(attempt);
    if (!matches) complaints_.Add(client.address, "wrong password");
    return matches;
  };
}

RedisService::~RedisService() = default;

absl::StatusOr<std::string> RedisService::Listen() {
  Address address = *Address::Parse(options_.listen);
  Address advertised = *Address::Parse(options_.advertise);
  const auto listen = [&](bool cluster_client) {
    return sockets_.Listen(address, [this, cluster_client](std::shared_ptr<Socket> socket) {
      Accept(std::move(socket), cluster_client);
    });
  };
  absl::StatusOr<uint16_t> port = listen(options_.redirect);
  if (!port.ok()) return port.status();
  service_.port = *port;
  spdlog::info("listening for Redis clients on {}{}", options_.listen, tls_ ? " with TLS" : "");
  if (options_.redirect) return advertised.ToString();

  address.port = options_.cluster_port.value_or(
      *port <= UINT16_MAX - kClusterPortDistance ? *port + kClusterPortDistance : 0);
  port = listen(true);
  // Clients learn this port from the ring, so any will do, unless a firewall must know it.
  if (!port.ok() && !options_.cluster_port) {
    address.port = 0;
    port = listen(true);
  }
  if (!port.ok()) return port.status();
  advertised.port = cluster_port_ = *port;
  return advertised.ToString();
}

void RedisService::OnHostChanged() {
  const absl::StatusOr<Member*> member = host_.Serving();
  const bool began =
      std::exchange(service_.member, member.value_or(nullptr)) == nullptr && member.ok();
  if (began && service_.cluster() && cluster_port_ != 0) {
    spdlog::info("Redis Cluster clients are sent to port {}", cluster_port_);
  } else if (began && !service_.cluster()) {
    sockets_.StopListening(cluster_port_);
    if (options_.redirect)
      spdlog::warn("--redis-redirect does nothing: the partitioner isn't slots");
  }
  if (!host_.closing()) return;
  sockets_.StopListening(service_.port);
  sockets_.StopListening(cluster_port_);
  for (const auto& [connection, owned] : connections_) Wake(*connection);
}

void RedisService::Accept(std::shared_ptr<Socket> socket, bool cluster_client) {
  if (connections_.size() >= redis::kMaxClients) {
    std::string refusal = "-ERR max number of clients reached\r\n";
    socket->Send(refusal);
    return socket->Close();
  }
  if (tls_) {
    const auto complain = [this, peer = socket->peer()](std::string_view why) {
      complaints_.Add(peer, why);
    };
    socket = WithTls(host_.loop, socket, *tls_->current(),
                     {.plain_refusal = "-ERR this port needs TLS\r\n", .on_refused = complain});
  }
  auto owned = std::make_unique<Connection>(*this, std::move(socket), cluster_client);
  Connection& connection = *owned;
  connections_.emplace(&connection, std::move(owned));
  connection.socket->Start({
      .on_input =
          [this, &connection](std::string_view bytes) {
            if (bytes.empty()) connection.input_ended = true;
            if (!connection.session.blocked()) connection.moved_at = host_.loop.now();
            connection.session.Feed(std::string(bytes));
            // At once, so that the node works on it in this very turn.
            Proceed(connection);
          },
      .on_sent = [this, &connection] { Wake(connection); },
      .on_broken = [this, &connection] { Drop(connection); },
  });
  if (!connection.session.client().authenticated) LimitTimeToAuthenticate(connection);
  Proceed(connection);
}

void RedisService::LimitTimeToAuthenticate(Connection& connection) {
  // The connection exists for as long as its id is listed.
  host_.loop.After(kTimeToAuthenticate, [this, &connection, id = connection.session.client().id] {
    const auto client = service_.clients.find(id);
    if (client != service_.clients.end() && !client->second->authenticated && connection.socket)
      Drop(connection);
  });
}

void RedisService::Wake(Connection& connection) {
  if (std::exchange(connection.woken, true)) return;
  if (woken_.empty()) host_.loop.Defer([this] { ProceedWoken(); });
  woken_.push_back(&connection);
}

void RedisService::ProceedWoken() {
  for (Connection* connection : std::exchange(woken_, {})) {
    connection->woken = false;
    if (connection->socket) {
      Proceed(*connection);
    } else if (!connection->session.running()) {
      Account(*connection, 0);
      connections_.erase(connection);
    }
  }
}

void RedisService::Proceed(Connection& connection) {
  redis::Session& session = connection.session;
  Socket& socket = *connection.socket;
  if (host_.halted) service_.member = nullptr;
  if (service_.member == nullptr)
    service_.why_not = std::string(host_.Serving().status().message());
  if (host_.closing()) session.Stop();
  if (session.Proceed(socket.unsent())) host_.loop.Hurry();

  if (socket.unsent() == 0) {
    if (std::string output = session.TakeOutput(); !output.empty()) {
      socket.Send(output);
      connection.moved_at = host_.loop.now();
      if (session.blocked()) Wake(connection);
    }
  }
  if (socket.unsent() == 0 && session.idle() &&
      (session.stopped() || (connection.input_ended && session.starved()))) {
    return Drop(connection);
  }
  const bool wants_input =
      session.starved() || session.input_bytes() < (session.blocked() ? kMostInput : kReadAhead);
  socket.AllowInput(wants_input && !session.stopped());
  Account(connection, session.bytes() + socket.unsent());
}

void RedisService::Drop(Connection& connection) {
  std::exchange(connection.socket, nullptr)->Close();
  connection.session.Abandon();
  Account(connection, 0);
  Wake(connection);
}

void RedisService::Account(Connection& connection, size_t bytes) {
  const bool was_over = bytes_ > kHardLimit;
  bytes_ += bytes - std::exchange(connection.bytes, bytes);
  if (bytes_ > kHardLimit && !was_over) host_.loop.Defer([this] { ShedHogs(); });
  if (bytes_ < kMostInput || std::exchange(shedding_due_, true)) return;
  host_.loop.After(kShedEvery, [this] {
    shedding_due_ = false;
    ShedHogs();
  });
}

void RedisService::ShedHogs() {
  std::vector<Connection*> hogs;
  for (const auto& [connection, owned] : connections_) {
    if (connection->socket && connection->bytes >= kSmallestHog) hogs.push_back(connection);
  }
  absl::c_sort(hogs, [](const Connection* a, const Connection* b) { return a->bytes > b->bytes; });
  for (Connection* hog : hogs) {
    const size_t unsent = hog->socket->unsent();
    if (unsent < std::exchange(hog->last_unsent, unsent) ||
        (unsent == 0 && hog->session.running())) {
      hog->moved_at = host_.loop.now();
    }
    const Duration stuck_for = host_.loop.now() - hog->moved_at;
    const bool deadlocked =
        hog->session.input_bytes() >= kMostInput && stuck_for > kDeadlockedAfter;
    if (bytes_ > kHardLimit || (bytes_ > kSoftLimit && stuck_for > kStuckAfter) || deadlocked) {
      spdlog::warn("closing the Redis connection from {}, which ties up {} KiB",
                   hog->socket->peer(), hog->bytes >> 10);
      Drop(*hog);
    } else {
      Account(*hog, hog->session.bytes() + unsent);
    }
  }
}

}  // namespace chord
