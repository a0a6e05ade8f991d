#include <sys/resource.h>
#include <sys/stat.h>

#include <csignal>

#include "fmt/core.h"
#include "node/ring/limits.h"
#include "node/rpc/address.h"
#include "node/rpc/channel.h"
#include "node/rpc/flags.h"
#include "node/server/exit_status.h"
#include "node/server/server.h"
#include "spdlog/sinks/stdout_color_sinks.h"
#include "spdlog/spdlog.h"

namespace chord {
namespace {

struct Flags {
  ServerOptions server{.listen = "127.0.0.1:7400", .cache_bytes = size_t{512} << 20};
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
  app.add_option("--successors", routing.successors, "Distinct nodes in each successor list")
      ->transform(Decimal())
      ->check(CLI::Range(1, 256));
  app.add_option("--route-cache", routing.route_cache,
                 "Nodes to remember for one-hop routing; 0 routes by fingers and successors alone")
      ->transform(Decimal());
  AddDuration(app, "--stabilize-every", routing.stabilize_every, "Chord's period");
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
  app.add_flag("--insecure", flags.insecure,
               "Listen beyond loopback, although anyone who can connect has full control");
}

absl::Status CheckPort(std::string_view flag_prefix, const std::string& listen,
                       const std::string& advertise, bool insecure) {
  const absl::StatusOr<bool> loopback = Address::Parse(listen)->IsLoopback();
  if (!loopback.ok()) return loopback.status();
  if (!*loopback && !insecure) {
    return absl::InvalidArgumentError(fmt::format(
        "{}listen {} is beyond loopback, and nothing protects this port: anyone who can "
        "connect has full control. If the network is trusted, add --insecure",
        flag_prefix, listen));
  }
  if (Address::Parse(advertise)->IsWildcard()) {
    return absl::InvalidArgumentError(
        fmt::format("others can't dial the wildcard address {}; give {}advertise HOST:PORT",
                    advertise, flag_prefix));
  }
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
  absl::Status status = CheckPort("--", flags.server.listen, node.address, flags.insecure);
  RedisOptions& redis = flags.server.redis;
  if (!status.ok() || redis.listen.empty()) return status;
  if (redis.advertise.empty()) {
    Address address = *Address::Parse(redis.listen);
    if (address.IsWildcard()) address.host = Address::Parse(node.address)->host;
    redis.advertise = address.ToString();
  }
  return CheckPort("--redis-", redis.listen, redis.advertise, flags.insecure);
}

void PrepareProcess() {
  PrepareProcessForGrpc();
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

int Main(int argc, char** argv) {
  CLI::App app("Runs one node of a ChordKV ring.", "chordd");
  Flags flags;
  AddFlags(app, flags);
  if (const std::optional<int> done = ParseFlags(app, argc, argv)) return *done;
  PrepareProcess();

  absl::Status status = Resolve(flags);
  if (status.ok()) status = Address::Parse(flags.server.listen)->CheckFree();
  if (status.ok()) status = RunServer(flags.server);
  if (status.ok()) return 0;
  spdlog::error(std::string(status.message()));
  if (absl::IsInvalidArgument(status)) return kUsageExitStatus;
  return absl::IsNotFound(status) ? kHasLeftExitStatus : kRefusedExitStatus;
}

}  // namespace
}  // namespace chord

int main(int argc, char** argv) {
  const int status = chord::Main(argc, argv);
  static_cast<void>(std::fflush(nullptr));
  std::_Exit(status);
}
