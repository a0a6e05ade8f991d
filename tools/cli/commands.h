// The commands of `chord`, apart from their flags. Each prints its own output, and returns what
// decides the exit status.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "chord/v1/admin.pb.h"
#include "client/admin.h"
#include "client/client.h"
#include "node/ring/basics.h"
#include "node/ring/limits.h"
#include "tools/bench/bench.h"

namespace chord {

struct GlobalFlags {
  std::vector<std::string> nodes;
  std::string tls_dir;
  bool json = false;
  Duration timeout = std::chrono::seconds(10);

  std::chrono::milliseconds timeout_ms() const {
    return std::chrono::milliseconds(Millis(timeout));
  }
  Admin NewAdmin() const { return {nodes, timeout_ms(), tls_dir}; }
  // For a single operation, learning the ring would cost more than being forwarded. If
  // `tls_dir` is unusable, it throws absl::BadStatusOrAccess, which ends the command.
  std::unique_ptr<Client> NewClient(bool cache_ring) const {
    return Client::Create({.nodes = nodes,
                           .timeout = timeout_ms(),
                           .cache_ring = cache_ring,
                           .tls_dir = tls_dir})
        .value();
  }
};

// The answer is no: exit status 1. The command's other failures keep their own codes.
inline absl::Status Negative(const std::string& why) { return absl::NotFoundError(why); }

// A put without a value reads it from standard input.
absl::Status Write(const GlobalFlags& global, Op op, bool has_value);
absl::Status Get(const GlobalFlags& global, Op op);
absl::Status Watch(const GlobalFlags& global, const std::string& key, uint64_t most_states);

absl::Status Scan(const GlobalFlags& global, ScanOptions options);
absl::Status Export(const GlobalFlags& global);

absl::Status Init(const GlobalFlags& global, const v1::InitRequest& request);
absl::Status Wait(const GlobalFlags& global, size_t nodes);
absl::Status ShowStatus(const GlobalFlags& global);
absl::Status Lookup(const GlobalFlags& global, const v1::LookupRequest& request);
absl::Status ShowFingers(const GlobalFlags& global);
absl::Status Leave(const GlobalFlags& global, bool force);

struct RecoverFlags {
  bool yes = false;
  bool dry_run = false;
};

absl::Status CanStop(const GlobalFlags& global, const std::string& id_or_address);
absl::Status Remove(const GlobalFlags& global, NodeId id, bool force);
absl::Status Recover(const GlobalFlags& global, const RecoverFlags& flags);

absl::Status ShowShards(const GlobalFlags& global);
absl::Status Change(const GlobalFlags& global, const v1::ChangeRequest& request);
absl::Status ShowHandover(const GlobalFlags& global);

struct PlanFlags {
  std::string key_file;
  uint64_t keys = 100'000;
  size_t nodes = 3;
  std::optional<size_t> to_nodes;
  std::vector<double> weights;
  std::vector<double> to_weights;
  uint32_t replicas = 3;
  uint32_t vnodes = kDefaultVnodes;
  uint32_t buckets = 1024;
  // For a live ring.
  bool join = false;
  double weight = 1;
  std::string zone;
  NodeId leaver = NodeId::kNone;
};

absl::Status Plan(const GlobalFlags& global, const PlanFlags& flags);

struct CertsFlags {
  std::filesystem::path dir;
  std::vector<std::string> hosts;
  std::string name = "node";  // Of the certificate for those hosts.
  std::vector<std::string> admins;
  std::vector<std::string> apps;
  bool renew = false;
  int days = 730;
};

absl::Status IssueCertificates(const GlobalFlags& global, const CertsFlags& flags);

struct LocalFlags {
  size_t nodes = 5;
  std::filesystem::path dir = "chord-local";
  uint16_t port = 7400;
  uint16_t redis_port = 0;            // None.
  std::optional<uint16_t> http_port;  // 0 for none.
  std::string partitioner = "hash";
};

absl::Status RunLocalRing(const LocalFlags& flags);
absl::Status Bench(const GlobalFlags& global, const BenchOptions& options, bool keep);

}  // namespace chord
