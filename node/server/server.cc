#include "node/server/server.h"

#include <poll.h>
#include <sys/signalfd.h>

#include <csignal>
#include <random>
#include <thread>

#include "fmt/core.h"
#include "grpcpp/ext/proto_server_reflection_plugin.h"
#include "grpcpp/server.h"
#include "grpcpp/server_builder.h"
#include "node/ring/ring_status.h"
#include "node/rpc/endpoints.h"
#include "node/security/credentials.h"
#include "node/security/password.h"
#include "node/server/admin_service.h"
#include "node/server/grpc_security.h"
#include "node/server/heap.h"
#include "node/server/http/service.h"
#include "node/server/kv_service.h"
#include "node/server/lifeline.h"
#include "node/server/peer_links.h"
#include "node/server/redis_service.h"
#include "node/server/reloader.h"
#include "node/server/tls_socket.h"
#include "node/storage/data_dir.h"
#include "node/storage/disk_store.h"
#include "spdlog/spdlog.h"

namespace chord {
namespace {

constexpr std::chrono::milliseconds kGoodbyeTime{500};
constexpr std::chrono::seconds kCheckDiskEvery{1};

sigset_t StopSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  sigaddset(&signals, SIGINT);
  return signals;
}

// It leaves the signal pending, so that it still counts if the process starts over.
void AwaitStopSignal() {
  const sigset_t signals = StopSignals();
  pollfd pending{.fd = signalfd(-1, &signals, SFD_CLOEXEC), .events = POLLIN};
  CHORD_CHECK(pending.fd >= 0);
  while (poll(&pending, 1, -1) != 1) {
  }
}

class Server final : public Environment {
 public:
  explicit Server(const ServerOptions& options)
      : options_(options),
        loop_(builder_.AddCompletionQueue(), options.busy_poll),
        sockets_(loop_),
        host_{.loop = loop_},
        admin_(host_),
        health_(host_) {}

  absl::Status Run() {
    NodeOptions node_options = options_.node;
    const Time began = MonotonicNow();
    absl::Status opened = ResumeRebuild(options_.data_dir, node_options);
    if (opened.ok()) opened = OpenStore();
    if (absl::IsResourceExhausted(opened)) {
      AwaitDisk(opened, MonotonicNow() - began);
    } else if (!opened.ok()) {
      return MendIfDamaged(opened);
    }
    CHORD_RETURN_IF_ERROR(Listen());
    if (!options_.redis.listen.empty()) {
      const absl::StatusOr<std::string> address = redis_.emplace(host_, options_).Listen();
      if (!address.ok()) return address.status();
      node_options.redis_address = *address;
    }
    if (!options_.http_listen.empty()) CHORD_RETURN_IF_ERROR(ServeHttp());
    kv_.emplace(host_, kv_service_);
    std::random_device entropy;
    if (store_) {
      host_.running = &node_.emplace(std::move(node_options), *this, *store_, loop_.clock(),
                                     uint64_t{entropy()} << 32 | entropy());
    }
    std::thread([this] {
      AwaitStopSignal();
      loop_.Post([this] { Stop(); });
    }).detach();
    if (options_.tls || options_.password) {
      std::thread(KeepReloading, options_.tls.get(), std::ref(grpc_security_),
                  options_.password.get())
          .detach();
    }
    loop_.ServeQueue();
    loop_.RunUntil([this] { return host_.halted && !awaiting_disk_; },
                   {.on_clock_set =
                        [this] {
                          if (node_) node_->OnClockSet();
                        },
                    .advance = [this] { return Advance(); }});
    SayGoodbye();
    return MendIfDamaged(outcome_);
  }

  void Send(const std::string& address, peer::Packet packet) override {
    links_.Send(address, packet);
  }

  size_t Backlog(const std::string& address) const override { return links_.Backlog(address); }

  void Log(Severity severity, const std::string& message) override {
    spdlog::log(severity == Severity::kInfo ? spdlog::level::info : spdlog::level::warn, message);
  }

  void Halt(const absl::Status& status) override {
    if (host_.halted) return;
    outcome_ = status;
    const Member* member = node_ ? node_->member() : nullptr;
    host_.has_left = status.ok() && member != nullptr && member->has_left();
    host_.halted = true;
  }

 private:
  Time Advance() {
    if (host_.halted) return Time::max();
    const Time wake = node_->Advance();
    heap_trimmer_.Poll(loop_.now());
    const std::pair is(node_->member() != nullptr, host_.closing());
    if (is.first) lifeline_.Update(*node_->member());
    if (std::exchange(serving_and_closing_, is) != is) TellFrontEnds();
    return wake;
  }

  std::function<void()> UnlessHalted(std::function<void()> work) {
    return [this, work = std::move(work)] {
      if (!host_.halted) work();
    };
  }

  absl::Status OpenStore() {
    absl::StatusOr<std::unique_ptr<DiskStore>> store = DiskStore::Open({
        .dir = options_.data_dir,
        .cache_bytes = options_.cache_bytes,
        .post = [this](std::function<void()> work) { loop_.Post(UnlessHalted(std::move(work))); },
        .post_urgently =
            [this](std::function<void()> work) { loop_.Dispatch(UnlessHalted(std::move(work))); },
        // Only opening the store again can tell what is on the disk now.
        .on_failure =
            [this](const absl::Status& status) {
              Halt(absl::IsDataLoss(status) ? status : absl::AbortedError(status.message()));
              // Closing it would wait for a disk that may hang. Starting over is like a crash.
              if (!absl::IsDataLoss(status)) std::ignore = store_.release();
            },
        .on_rest = ReleaseFreeMemory,
    });
    if (!store.ok()) return store.status();
    store_ = std::move(*store);
    return absl::OkStatus();
  }

  // Meanwhile there is no node, and the ports only say why. There may be room for the check but not
  // for the store, so the longer that took to fail, the longer this waits.
  void AwaitDisk(const absl::Status& problem, Duration wasted) {
    host_.why_halted = fmt::format("{} ({}); it will resume by itself once there is room",
                                   kDiskProblemPrefix, std::string(problem.message()));
    spdlog::error("this node doesn't serve: {}", host_.why_halted);
    Halt(absl::AbortedError("the disk takes writes again"));
    awaiting_disk_ = true;
    std::thread([this, wasted] {
      std::this_thread::sleep_for(std::min<Duration>(10 * wasted, std::chrono::minutes(1)));
      do {
        std::this_thread::sleep_for(kCheckDiskEvery);
      } while (absl::IsResourceExhausted(CheckDisk(options_.data_dir)));
      loop_.Post([this] { awaiting_disk_ = false; });
    }).detach();
  }

  // The store must be closed.
  absl::Status MendIfDamaged(const absl::Status& outcome) const {
    if (!absl::IsDataLoss(outcome)) return outcome;
    const std::string damage(outcome.message());
    const absl::Status set_aside = SetAsideDamagedStore(options_.data_dir, options_.node.address);
    if (set_aside.ok())
      return absl::AbortedError(damage + ". This node will be rebuilt from its peers");
    return absl::DataLossError(fmt::format(
        "{}. This node may have lost writes that it acknowledged, so it won't serve; and it isn't "
        "rebuilt by itself, since {}. Move its data directory away, and join afresh",
        damage, std::string(set_aside.message())));
  }

  absl::Status Listen() {
    if (options_.tls) {
      CHORD_RETURN_IF_ERROR(grpc_security_.Update(*options_.tls->current()));
      builder_.AddChannelArgument(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS,
                                  static_cast<int>(Millis(kHandshakeTimeout)));
    }
    grpc_acceptor_ = builder_.experimental().AddExternalConnectionAcceptor(
        grpc::ServerBuilder::experimental_type::ExternalConnectionType::FROM_FD,
        options_.tls ? grpc_security_.NewServerCredentials() : grpc::InsecureServerCredentials());
    builder_.SetMaxReceiveMessageSize(kMaxMessageBytes);
    builder_.AddChannelArgument(GRPC_ARG_ENABLE_CHANNELZ, 0);
    builder_.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0);
    builder_.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 60000);
    builder_.RegisterService(&kv_service_);
    builder_.RegisterService(&admin_);
    builder_.RegisterService(&health_);
    server_ = builder_.BuildAndStart();
    CHORD_CHECK(server_ != nullptr);
    const absl::StatusOr<uint16_t> port = sockets_.Listen(
        *Address::Parse(options_.listen), [this](const std::shared_ptr<TcpSocket>& socket) {
          socket->Peek(
              [this, weak = std::weak_ptr(socket)](char first) { Admit(weak.lock(), first); });
        });
    if (!port.ok()) return port.status();
    port_ = *port;
    spdlog::info("listening on {}{}, with data in {}", options_.listen,
                 options_.tls ? " with mutual TLS" : "", options_.data_dir.string());
    return absl::OkStatus();
  }

  absl::Status ServeHttp() {
    http::Options http{.listen = options_.http_listen, .data_dir = options_.data_dir};
    if (options_.tls)
      http.set_up_tls = [this](SSL_CTX& context) {
        ServeCurrentCertificate(context, *options_.tls);
      };
    if (options_.password) {
      http.accepts_password = [this](std::string_view attempt) {
        return options_.password->current()->Matches(attempt);
      };
    }
    return http::Serve(std::move(http), host_, nodes_);
  }

  // Peers and gRPC clients share a port.
  void Admit(std::shared_ptr<TcpSocket> socket, char first_byte) {
    const bool tls_peer = first_byte == PeerLinks::kTlsPrefix.front();
    const bool tls = tls_peer || first_byte == kTlsHandshakeByte;
    if (tls != (options_.tls != nullptr)) {
      mismatches_.Add(socket->peer(), tls ? kOnlyOtherUsesTls : kOtherLacksTls);
      std::string refusal(tls ? kNodeLacksTls : kNodeNeedsTls);
      socket->Send(refusal);
      return socket->Close();
    }
    if (tls_peer || first_byte == PeerLinks::kGreeting.front())
      return links_.Accept(std::move(socket));
    grpc::experimental::ExternalConnectionAcceptor::NewConnectionParameters connection;
    connection.fd = socket->Release();
    // Newer releases of gRPC ignore a connection without this, although they only pass it on.
    connection.listener_fd = connection.fd;
    if (connection.fd >= 0) grpc_acceptor_->HandleNewConnection(&connection);
  }

  void TellFrontEnds() {
    kv_->WakeStreams();
    if (redis_) redis_->OnHostChanged();
  }

  void Stop() {
    if (Node* node = host_.node()) node->Stop();
    if (std::exchange(awaiting_disk_, false)) outcome_ = absl::OkStatus();
  }

  // Gives answers that are on their way a moment to get out.
  void SayGoodbye() {
    if (store_) store_->Commit();
    store_.reset();
    TellFrontEnds();
    sockets_.StopListening(port_);
    links_.CloseInbound();
    std::thread([this] {
      server_->Shutdown(std::chrono::system_clock::now() + kGoodbyeTime);
      loop_.Post([this] { shut_down_ = true; });
    }).detach();
    const Time deadline = MonotonicNow() + kGoodbyeTime;
    loop_.RunUntil([&] { return shut_down_ || MonotonicNow() >= deadline; },
                   {.advance = [deadline] { return deadline; }});
  }

  const ServerOptions options_;
  grpc::ServerBuilder builder_;
  EventLoop loop_;
  Sockets sockets_;
  Host host_;
  PeerLinks links_{host_, sockets_, options_.tls.get()};
  Complaints mismatches_{loop_.clock(), "refusing the connection from"};
  GrpcSecurity grpc_security_;
  // For the dashboard. The certificate names only the advertised host.
  Endpoints nodes_{{options_.tls ? options_.node.address : options_.listen}, options_.tls};
  AdminService admin_;
  HealthService health_;
  v1::KeyValue::AsyncService kv_service_;
  std::unique_ptr<grpc::experimental::ExternalConnectionAcceptor> grpc_acceptor_;
  std::unique_ptr<grpc::Server> server_;
  std::unique_ptr<DiskStore> store_;
  std::optional<KvService> kv_;
  std::optional<RedisService> redis_;
  std::optional<Node> node_;
  Lifeline lifeline_{options_.data_dir};
  HeapTrimmer heap_trimmer_;
  bool awaiting_disk_ = false;
  uint16_t port_ = 0;
  absl::Status outcome_;
  std::pair<bool, bool> serving_and_closing_;
  bool shut_down_ = false;
};

}  // namespace

absl::Status RunServer(const ServerOptions& options) {
  LimitThreadCaches();
  // Before any thread starts, so that all inherit it and the signals stay pending.
  const sigset_t signals = StopSignals();
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  // Never destroyed: calls that outlast the goodbye still refer to it.
  static auto* const server = new Server(options);
  return server->Run();
}

}  // namespace chord
