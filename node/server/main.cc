#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "absl/strings/str_join.h"
#include "fmt/core.h"
#include "node/ring/limits.h"
#include "node/rpc/address.h"
#include "node/rpc/channel.h"
#include "node/rpc/flags.h"
#include "node/security/credentials.h"
#include "node/security/password.h"
#include "node/server/exit_status.h"
#include "node/server/server.h"
#include "node/server/settings.h"
#include "spdlog/sinks/stdout_color_sinks.h"
#include "spdlog/spdlog.h"

namespace chord {
namespace {

struct Flags {
  ServerOptions server{.listen = "127.0.0.1:7400", .cache_bytes = size_t{512} << 20};
  std::filesystem::path tls_dir;
  std::filesystem::path password_file;
  bool insecure = false;
};

void AddFlags(CLI::App& app, Flags& flags) {
  ServerOptions& server = flags.server;
  RoutingOptions& routing = server.node.routing;
  app.option_defaults()->always_capture_default();
  app.add_option("--data-dir", server.data_dir, "Identity, ring settings, known peers and data")
      ->type_name("DIR")
      ->default_str("")
      ->required();
  app.add_option("--listen", server.listen, "For gRPC clients, and for peers")
      ->type_name("HOST:PORT")
      ->check(IsAddress());
  app.add_option("--advertise", server.node.address, "What others dial (default: --listen)")
      ->type_name("HOST:PORT")
      ->check(IsAddress());
  AddAddresses(app, "--join", server.node.join, "Any members of the ring; may include this node")
      ->default_str("");
  CLI::Option* vnodes =
      app.add_option("--vnodes", server.node.vnodes, "Tokens for each unit of weight")
          ->default_str(std::to_string(kDefaultVnodes))
          ->transform(Decimal())
          ->check(CLI::Range(1U, kMaxTokensPerNode));
  CLI::Option* weight = app.add_option("--weight", server.node.weight, "This node's relative share")
                            ->default_str("1");
  app.add_option("--tokens", server.node.tokens.exact, "Explicit ids on the ring, such as 5,14")
      ->delimiter(',')
      ->default_str("")
      ->transform(Decimal())
      ->excludes(vnodes, weight);
  app.add_option("--zone", server.node.zone, "Replicas are spread over zones")
      ->type_name("NAME")
      ->default_str("")
      ->check([](const std::string& zone) { return std::string(CheckZone(zone).message()); });
  app.add_option("--cache-size", server.cache_bytes, "Memory for records, taken only as needed")
      ->transform(CLI::AsSizeValue(true).description(""))
      ->check(CLI::Range(size_t{1} << 20, size_t{1} << 46).description("from 1MiB"))
      ->type_name("SIZE")
      ->default_str("512MiB");
  app.add_option("--busy-poll", server.busy_poll,
                 "Under load, watch the sockets briefly before sleeping: quicker, but uses a core")
      ->type_name("true|false")
      ->default_str("true");
  app.add_option("--successors", routing.successors, "Distinct nodes in each successor list")
      ->transform(Decimal())
      ->check(CLI::Range(1, 256));
  app.add_option("--route-cache", routing.route_cache,
                 "Nodes to remember for one-hop routing; 0 routes by fingers and successors alone")
      ->transform(Decimal());
  AddDuration(app, "--stabilize-every", routing.stabilize_every,
              "How often to check Chord's pointers");
  AddDuration(app, "--peer-timeout", routing.peer_timeout, "A peer this slow to answer is down");
  AddDuration(app, "--repair-after", routing.repair_after,
              "How long a node may be down before its replicas are rebuilt elsewhere");
  CLI::Option* redis =
      app.add_option("--redis-listen", server.redis.listen, "Serve the Redis protocol")
          ->type_name("HOST:PORT")
          ->check(IsAddress());
  app.add_option("--redis-advertise", server.redis.advertise,
                 "What Redis Cluster clients dial (default: --redis-listen)")
      ->type_name("HOST:PORT")
      ->check(IsAddress())
      ->needs(redis);
  CLI::Option* redirect = app.add_flag("--redis-redirect", server.redis.redirect,
                                       "On a ring with slots, answer MOVED instead of forwarding")
                              ->needs(redis);
  app.add_option(
         "--redis-cluster-port", server.redis.cluster_port,
         "Without --redis-redirect, the port for Redis Cluster clients (default: 10000 higher)")
      ->transform(Decimal())
      ->check(CLI::Range(1, UINT16_MAX))
      ->default_str("")
      ->needs(redis)
      ->excludes(redirect);
  app.add_option("--http-listen", server.http_listen,
                 "Serve the dashboard, /metrics, /healthz and /readyz")
      ->type_name("HOST:PORT")
      ->check(IsAddress());
  // An empty path, as from a variable that isn't set, must not turn protection off.
  const auto not_empty = [](const std::string& path) { return path.empty() ? "needs a path" : ""; };
  app.add_option("--tls-dir", flags.tls_dir,
                 "TLS on every port, with DIR/node from `chord certs DIR`")
      ->type_name("DIR")
      ->default_str("")
      ->check(not_empty);
  app.add_option("--password-file", flags.password_file,
                 "Holds the password of the Redis and HTTP ports")
      ->type_name("FILE")
      ->default_str("")
      ->check(not_empty);
  app.add_flag("--insecure", flags.insecure,
               "Listen beyond loopback, even on ports that nothing protects");
}

// What a port's callers prove themselves with, inside TLS.
enum class Proof : uint8_t { kCertificate, kPassword };

// Every port must pass this before it listens.
absl::Status CheckProtected(const Flags& flags, std::string_view flag, const std::string& listen,
                            Proof proof) {
  const absl::StatusOr<bool> loopback = Address::Parse(listen)->IsLoopback();
  if (!loopback.ok()) return loopback.status();
  std::vector<std::string> missing;
  if (flags.tls_dir.empty()) missing.emplace_back("--tls-dir");
  if (proof == Proof::kPassword && flags.password_file.empty())
    missing.emplace_back("--password-file");
  if (*loopback || missing.empty() || flags.insecure) return absl::OkStatus();
  return absl::InvalidArgumentError(
      fmt::format("{} {} is beyond loopback, and the port is not protected. Add {}; or, if "
                  "everyone on the network is trusted, --insecure",
                  flag, listen, absl::StrJoin(missing, " and ")));
}

absl::Status CheckDialable(std::string_view flag, const std::string& advertise) {
  if (!Address::Parse(advertise)->IsWildcard()) return absl::OkStatus();
  return absl::InvalidArgumentError(
      fmt::format("others can't dial the wildcard address {}; give {} HOST:PORT", advertise, flag));
}

absl::Status LoadSecrets(Flags& flags) {
  ServerOptions& server = flags.server;
  auto tls = Credentials::OpenForNode(flags.tls_dir, Address::Parse(server.node.address)->host);
  if (!tls.ok()) return tls.status();
  server.tls = *std::move(tls);
  if (server.tls && !server.redis.listen.empty()) {
    const std::string host = Address::Parse(server.redis.advertise)->host;
    if (!NamesHost(server.tls->current()->certificate(), host))
      spdlog::warn("the certificate doesn't name {}, so Redis clients that check it will refuse",
                   host);
  }
  if (flags.password_file.empty()) return absl::OkStatus();
  auto password = OpenPasswordFile(flags.password_file);
  if (!password.ok()) return password.status();
  server.password = *std::move(password);
  if (!server.tls) spdlog::warn("the password doesn't protect --listen; only --tls-dir does");
  return absl::OkStatus();
}

// Checks what concerns several flags, and fills in what follows from them.
absl::Status Resolve(Flags& flags) {
  NodeOptions& node = flags.server.node;
  const absl::StatusOr<uint32_t> tokens =
      TokensFor(node.weight.value_or(1), node.vnodes.value_or(kDefaultVnodes));
  if (!tokens.ok())
    return absl::InvalidArgumentError("--weight: " + std::string(tokens.status().message()));
  node.tokens.count = *tokens;

  if (node.address.empty()) node.address = flags.server.listen;
  absl::Status status = CheckProtected(flags, "--listen", flags.server.listen, Proof::kCertificate);
  status.Update(CheckDialable("--advertise", node.address));
  if (!flags.server.http_listen.empty())
    status.Update(
        CheckProtected(flags, "--http-listen", flags.server.http_listen, Proof::kPassword));
  RedisOptions& redis = flags.server.redis;
  if (!status.ok() || redis.listen.empty()) return status;
  if (redis.advertise.empty()) {
    Address address = *Address::Parse(redis.listen);
    if (address.IsWildcard()) address.host = Address::Parse(node.address)->host;
    redis.advertise = address.ToString();
  }
  status = CheckProtected(flags, "--redis-listen", redis.listen, Proof::kPassword);
  return status.ok() ? CheckDialable("--redis-advertise", redis.advertise) : status;
}

void PrepareProcess() {
  PrepareProcessForGrpc();
  prctl(PR_SET_NAME, "chordd");  // Starting over would name it "exe".
  umask(S_IRWXG | S_IRWXO);
  // Both come back as errors from the call that caused them.
  for (const int signal : {SIGPIPE, SIGXFSZ}) static_cast<void>(std::signal(signal, SIG_IGN));
  // Each peer takes two sockets, and the usual soft limit is 1,024.
  if (rlimit files{}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }
  spdlog::set_default_logger(spdlog::stderr_color_mt("chordd"));
  spdlog::set_pattern("%Y-%m-%d %T.%e %^%l%$: %v");
}

constexpr const char* kStartedOver = "CHORD_STARTED_OVER";

// Replaces this process, which keeps its id, with a fresh one. Returns only if it can't.
absl::Status StartOver(const absl::Status& why, char** argv) {
  spdlog::warn("{}; starting over", std::string(why.message()));
  // So that a fault which comes back at once doesn't keep the peers busy.
  std::this_thread::sleep_for(std::chrono::milliseconds(500));
  close_range(STDERR_FILENO + 1, UINT_MAX, CLOSE_RANGE_CLOEXEC);
  std::string mark = fmt::format("{}=1", kStartedOver);
  std::vector<char*> variables;
  for (char** variable = environ; *variable != nullptr; ++variable) {
    if (*variable != mark) variables.push_back(*variable);
  }
  variables.insert(variables.end(), {mark.data(), nullptr});
  execve("/proc/self/exe", argv, variables.data());
  return absl::InternalError("can't start over: " + std::generic_category().message(errno));
}

int Main(int argc, char** argv) {
  CLI::App app("Runs one node of a ChordKV ring.", "chordd");
  app.footer(
      "Each flag can also be a variable, such as CHORDD_DATA_DIR, or a line in the\n"
      "--config file. A flag overrides a variable, which overrides the file.\n\n"
      "A new node joins a ring through --join, or waits for `chord init` to found one:\n"
      "  chordd --data-dir data &\n"
      "  chord init\n\n"
      "Exit status: 0 stopped or left; 2 bad usage; 3 refused;\n"
      "5 the data directory is that of a node which has left or was removed.");
  Settings settings(app);
  Flags flags;
  AddFlags(app, flags);
  if (const std::optional<int> done = settings.Parse(argc, argv)) return *done;
  PrepareProcess();

  absl::Status status = Resolve(flags);
  if (status.ok()) status = LoadSecrets(flags);
  if (status.ok()) status = Address::Parse(flags.server.listen)->CheckFree();
  if (status.ok()) status = RunServer(flags.server);
  if (absl::IsAborted(status)) status = StartOver(status, argv);
  if (status.ok()) return 0;
  spdlog::error(settings.WithOrigins(std::string(status.message())));
  if (absl::IsInvalidArgument(status)) return kUsageExitStatus;
  return absl::IsNotFound(status) ? kHasLeftExitStatus : kRefusedExitStatus;
}

}  // namespace
}  // namespace chord

int main(int argc, char** argv) {
  const bool started_over = std::getenv(chord::kStartedOver) != nullptr;
  int status = chord::Main(argc, argv);
  // Its settings were good once, and may only be half written, so a supervisor should try again.
  if (started_over && status == chord::kUsageExitStatus) status = chord::kRefusedExitStatus;
  static_cast<void>(std::fflush(nullptr));
  std::_Exit(status);
}
