#include <csignal>
#include <fstream>
#include <iostream>
#include <map>

#include "absl/strings/str_join.h"
#include "fmt/core.h"
#include "node/rpc/address.h"
#include "node/server/exit_status.h"
#include "tools/cli/commands.h"
#include "tools/common/interrupts.h"
#include "tools/common/process.h"

namespace chord {
namespace {

namespace fs = std::filesystem;
using std::chrono::milliseconds;
using std::chrono::seconds;

constexpr std::string_view kHost = "127.0.0.1";
constexpr int kHttpPortOffset = 1000;

// Real chordd processes, with their directories and logs under one folder.
class LocalRing {
 public:
  explicit LocalRing(LocalFlags flags) : flags_(std::move(flags)) {}

  ~LocalRing() {
    for (Process& node : nodes_) node.Signal(SIGTERM);
    for (Process& node : nodes_) node.Wait(seconds(10));
  }

  absl::Status Run() {
    if (absl::Status status = StartNodes(); !status.ok()) return status;
    if (absl::Status status = FormRing(); !status.ok() || interrupts_.Wait({})) return status;
    PrintWelcome();
    std::vector<bool> running(nodes_.size(), true);
    while (absl::c_linear_search(running, true) && !interrupts_.Wait(milliseconds(100))) {
      for (size_t i = 0; i < nodes_.size(); ++i) {
        if (!running[i] || !nodes_[i].Poll() || interrupts_.Wait({})) continue;
        running[i] = false;
        std::cout << Obituary(i) << std::endl;
      }
    }
    const bool crashed = std::any_of(nodes_.begin(), nodes_.end(),
                                     [](Process& node) { return node.Poll().value_or(0) != 0; });
    return crashed && !interrupts_.Wait({}) ? absl::InternalError("no node is running any more")
                                            : absl::OkStatus();
  }

 private:
  fs::path DirOf(size_t index) const { return flags_.dir / fmt::format("node-{}", index + 1); }
  fs::path LogOf(size_t index) const { return DirOf(index).concat(".log"); }

  absl::Status StartNodes() {
    std::error_code error;
    fs::create_directories(flags_.dir, error);
    if (error) {
      return absl::InvalidArgumentError(
          fmt::format("can't create {}: {}", flags_.dir.string(), error.message()));
    }
    // A ring that was larger needs all its nodes to bring its data back.
    while (fs::exists(DirOf(flags_.nodes), error)) ++flags_.nodes;
    absl::Status ports = TakePorts("--port", flags_.port, addresses_);
    if (flags_.redis_port != 0)
      ports.Update(TakePorts("--redis-port", flags_.redis_port, redis_addresses_));
    if (ports.ok()) ports = TakeHttpPorts();
    if (!ports.ok()) return ports;
    for (size_t i = 0; i < flags_.nodes; ++i) {
      absl::StatusOr<Process> node = StartNode(i);
      if (!node.ok()) return node.status();
      nodes_.push_back(std::move(*node));
    }
    return absl::OkStatus();
  }

  // Ports that nobody asked for are no reason to fail.
  absl::Status TakeHttpPorts() {
    if (flags_.http_port == 0) return absl::OkStatus();
    absl::Status status = TakePorts(
        "--http-port", flags_.http_port ? *flags_.http_port : flags_.port + kHttpPortOffset,
        http_addresses_);
    if (status.ok() || flags_.http_port) return status;
    std::cout << "No dashboard: " << status.message() << std::endl;
    http_addresses_.clear();
    return absl::OkStatus();
  }

  absl::Status TakePorts(const std::string& flag, size_t first,
                         std::vector<std::string>& addresses) {
    if (first + flags_.nodes > UINT16_MAX) return absl::InvalidArgumentError(flag + " is too high");
    for (size_t i = 0; i < flags_.nodes; ++i) {
      const Address address{std::string(kHost), static_cast<uint16_t>(first + i)};
      if (const auto [user, fresh] = port_users_.emplace(address.port, flag); !fresh) {
        return absl::InvalidArgumentError(fmt::format("{} and {} both need port {}; change one",
                                                      user->second, flag, address.port));
      }
      if (const absl::Status status = address.CheckFree(); !status.ok()) {
        return {status.code(),
                std::string(status.message()) + "; stop what uses it, or change " + flag};
      }
      addresses.push_back(address.ToString());
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Process> StartNode(size_t index) const {
    std::vector<std::string> command = {Process::Sibling("chordd"),
                                        "--data-dir=" + DirOf(index).string(),
                                        "--listen",
                                        addresses_[index],
                                        "--join",
                                        absl::StrJoin(addresses_, ",")};
    if (!redis_addresses_.empty()) command.push_back("--redis-listen=" + redis_addresses_[index]);
    if (!http_addresses_.empty()) command.push_back("--http-listen=" + http_addresses_[index]);
    return Process::Start(command, {.output = LogOf(index), .errors = LogOf(index)});
  }

  // A node that left or was removed is replaced by a new one. Its folder may still hold data.
  absl::Status CheckNodes() {
    for (size_t i = 0; i < nodes_.size(); ++i) {
      const std::optional<int> exit_status = nodes_[i].Poll();
      if (!exit_status) continue;
      if (*exit_status != kHasLeftExitStatus) return absl::FailedPreconditionError(Obituary(i));
      std::error_code ignored;  // The node will refuse the directory again.
      fs::rename(DirOf(i), DirOf(i).concat(fmt::format(".gone-{}", std::time(nullptr))), ignored);
      absl::StatusOr<Process> node = StartNode(i);
      if (!node.ok()) return node.status();
      nodes_[i] = std::move(*node);
    }
    return absl::OkStatus();
  }

  // Init is refused if any of the nodes has a ring, which is how old data comes back.
  absl::Status FormRing() {
    constexpr int kSlowAfterTries = 30;
    Admin admin({addresses_[0]}, milliseconds(500));
    v1::InitRequest init;
    init.mutable_settings()->set_partitioner(flags_.partitioner);
    for (int tries = 1; !interrupts_.Wait(milliseconds(20)); ++tries) {
      if (absl::Status status = CheckNodes(); !status.ok()) return status;
      admin.Init(init).IgnoreError();
      const absl::StatusOr<RingStatus> ring = admin.Wait(nodes_.size());
      if (ring.ok() && ring->healthy()) break;
      if (tries % kSlowAfterTries == 0) {
        std::cout << "Still waiting: "
                  << (ring.ok() ? ring->problems[0] : std::string(ring.status().message()))
                  << std::endl;
      }
    }
    return absl::OkStatus();
  }

  std::string Obituary(size_t index) {
    std::ifstream log(LogOf(index));
    std::string last_line;
    for (std::string line; std::getline(log, line);) last_line = line;
    return fmt::format("the node at {} exited with status {}; its log ends: {}", addresses_[index],
                       *nodes_[index].Poll(), last_line);
  }

  void PrintWelcome() const {
    std::string chord = fs::proximate(Process::Sibling("chord"));
    if (chord.starts_with("..")) chord = Process::Sibling("chord");
    if (chord == "chord") chord = "./chord";
    if (flags_.port != LocalFlags().port) chord += " --node " + addresses_[0];
    std::cout << fmt::format("A ring of {} node(s) is running, with its data and logs in {}\n",
                             nodes_.size(), flags_.dir.string());
    for (size_t i = 0; i < nodes_.size(); ++i) {
      std::cout << fmt::format("  {}  pid {}{}\n", addresses_[i], nodes_[i].pid(),
                               redis_addresses_.empty() ? "" : "  Redis at " + redis_addresses_[i]);
    }
    if (!http_addresses_.empty())
      std::cout << fmt::format("\nSee it at http://{}/\n", http_addresses_[0]);
    std::cout << fmt::format(
                     "\nTry these in another terminal:\n"
                     "  {0} put greeting hello\n"
                     "  {0} get greeting\n"
                     "  {0} lookup greeting --route fingers\n"
                     "\nCtrl-C stops the ring and keeps its data.",
                     chord)
              << std::endl;
  }

  LocalFlags flags_;
  Interrupts interrupts_;
  std::vector<std::string> addresses_;
  std::vector<std::string> redis_addresses_;
  std::vector<std::string> http_addresses_;
  std::map<uint16_t, std::string> port_users_;  // The flags.
  std::vector<Process> nodes_;
};

}  // namespace

absl::Status RunLocalRing(const LocalFlags& flags) { return LocalRing(flags).Run(); }

}  // namespace chord
