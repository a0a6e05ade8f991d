#include <iostream>

#include "absl/strings/str_join.h"
#include "fmt/core.h"
#include "node/ring/descriptor.h"
#include "node/rpc/status_json.h"
#include "tools/cli/commands.h"
#include "tools/cli/json_lines.h"
#include "tools/cli/progress_line.h"

namespace chord {
namespace {

std::string Describe(const v1::RingSettings& ring) {
  return fmt::format("ring {}: {} bits, {} replicas, partitioner {}", Hex(ring.uid()), ring.bits(),
                     ring.replicas(), ring.partitioner());
}

std::string Mebibytes(uint64_t bytes) { return fmt::format("{:.1f} MiB", bytes / 1048576.0); }

// `before` is how much had been copied when the caller began to look.
std::string DescribeHandover(const RingStatus& status, uint64_t before = 0) {
  const uint64_t limit = status.layout.handover_bytes_per_second();
  return fmt::format(
      "{} arc(s) to move, {} copied{}", status.handover.arcs_left,
      Mebibytes(status.handover.bytes_copied - std::min(before, status.handover.bytes_copied)),
      status.layout.handover_paused() ? "; paused"
      : limit == 0                    ? ""
                                      : "; each node sends " + Mebibytes(limit) + "/s at most");
}

void PrintTable(const RingStatus& status) {
  size_t width = 0;
  for (const RingStatus::Node& node : status.nodes) {
    width = std::max(width, node.member.node().address().size());
  }
  constexpr std::string_view kRow = "{:<16}  {:<{}}  {:<7}  {:>6}  {:>10}  {:>12}{}\n";
  const auto zone = [&](const std::string& name) {
    return status.tolerance.zones ? "  " + name : "";
  };
  std::cout << Describe(status.settings) << "\n\n"
            << fmt::format(kRow, "NODE", "ADDRESS", width, "STATE", "TOKENS", "KEYS",
                           "REPLICA KEYS", zone("ZONE"));
  for (const RingStatus::Node& node : status.nodes) {
    const auto count = [&](uint64_t number) {
      return node.member.state() == v1::Member::UP ? std::to_string(number) : "-";
    };
    const Descriptor& descriptor = node.member.node();
    std::cout << fmt::format(kRow, Hex(descriptor.id()), descriptor.address(), width,
                             StateOf(node.member), descriptor.tokens_size(), count(node.keys),
                             count(node.replica_keys), zone(descriptor.zone()));
  }
  const RingStatus::Tolerance& tolerance = status.tolerance;
  std::cout << (tolerance.exceeded
                    ? "\nsome keys are unavailable\n"
                    : fmt::format("\ncan lose {} more node(s){} and keep every key available\n",
                                  tolerance.nodes,
                                  tolerance.zones
                                      ? fmt::format(", or {} zone(s),", *tolerance.zones)
                                      : ""));
  if (status.handover.arcs_left > 0) std::cout << "handover: " << DescribeHandover(status) << '\n';
  for (const v1::HotKey& hot : status.hot_keys) {
    constexpr size_t kLongestShown = 200;
    std::cout << fmt::format("hot key: {} requests/s on {}\n", hot.requests_per_second(),
                             OneLine(hot.key().substr(0, kLongestShown)));
  }
  std::cout << (status.healthy() ? "\nhealthy\n" : "\nnot healthy:\n");
  for (const std::string& problem : status.problems) std::cout << "  " << problem << '\n';
  for (const std::string& warning : status.warnings) std::cout << "warning: " << warning << '\n';
}

void PrintFingers(const v1::GetFingersResponse::VirtualNode& vnode) {
  std::cout << fmt::format("token {}\n  predecessor {}\n  successors  {}\n", vnode.token(),
                           vnode.predecessor(), absl::StrJoin(vnode.successors(), " "));
  // On a large ring most fingers are the successor, so runs share a line.
  constexpr int kMostListedSingly = 16;
  for (int first = 0, last = 0; first < vnode.fingers_size(); first = ++last) {
    const auto& finger = vnode.fingers(first);
    while (vnode.fingers_size() > kMostListedSingly && last + 1 < vnode.fingers_size() &&
           vnode.fingers(last + 1).token() == finger.token()) {
      ++last;
    }
    const std::string numbers =
        first == last ? std::to_string(first + 1) : fmt::format("{}-{}", first + 1, last + 1);
    std::cout << fmt::format("  finger {:<5} start {} -> {}\n", numbers, finger.start(),
                             finger.token());
  }
}

}  // namespace

absl::Status Init(const GlobalFlags& global, const v1::InitRequest& request) {
  const absl::StatusOr<v1::RingSettings> ring = global.NewAdmin().Init(request);
  if (!ring.ok()) return ring.status();
  std::cout << (global.json ? ToJson(*ring).dump() : "founded " + Describe(*ring)) << '\n';
  return absl::OkStatus();
}

absl::Status Wait(const GlobalFlags& global, size_t nodes) {
  std::optional<ProgressLine> line(std::in_place);
  std::optional<uint64_t> before;
  const absl::StatusOr<RingStatus> status =
      global.NewAdmin().Wait(nodes, [&](const RingStatus& now) {
        if (!before) before = now.handover.bytes_copied;
        if (now.handover.arcs_left > 0) line->Show(DescribeHandover(now, *before));
      });
  line.reset();
  if (!status.ok()) return status.status();
  if (global.json) {
    std::cout << Json{{"healthy", status->healthy()},
                      {"nodes_up", status->NodesUp()},
                      {"problems", status->problems}}
              << '\n';
  } else if (status->healthy()) {
    std::cout << fmt::format("healthy, with {} node(s) up\n", status->NodesUp());
  }
  if (status->healthy()) return absl::OkStatus();
  return Negative("the ring is still not healthy:\n  " + absl::StrJoin(status->problems, "\n  "));
}

absl::Status ShowStatus(const GlobalFlags& global) {
  const absl::StatusOr<RingStatus> status = global.NewAdmin().Status();
  if (!status.ok()) return status.status();
  if (global.json) {
    std::cout << ToJson(*status) << '\n';
  } else {
    PrintTable(*status);
  }
  return status->healthy() ? absl::OkStatus() : Negative("");
}

absl::Status ShowHandover(const GlobalFlags& global) {
  const absl::StatusOr<RingStatus> status = global.NewAdmin().Glance();
  if (!status.ok()) return status.status();
  std::cout << (global.json ? HandoverJson(*status).dump() : DescribeHandover(*status)) << '\n';
  return absl::OkStatus();
}

absl::Status Lookup(const GlobalFlags& global, const v1::LookupRequest& request) {
  const absl::StatusOr<v1::LookupResponse> found = global.NewAdmin().Lookup(request);
  if (!found.ok()) return found.status();
  std::vector<std::string> replicas;
  for (const v1::TokenHolder& replica : found->replicas()) replicas.push_back(replica.address());
  const v1::TokenHolder& owner = found->owner();
  if (global.json) {
    std::cout << Json{{"id", std::to_string(found->id())},
                      {"owner",
                       {{"token", std::to_string(owner.token())}, {"address", owner.address()}}},
                      {"path", Decimals(found->path())},
                      {"replicas", replicas}}
              << '\n';
  } else {
    const int hops = found->path_size() - 1;
    std::cout << fmt::format(
        "id        {}\nowner     token {} at {}\npath      {} ({} hop{})\nreplicas  {}\n",
        found->id(), owner.token(), owner.address(), absl::StrJoin(found->path(), " -> "), hops,
        hops == 1 ? "" : "s", absl::StrJoin(replicas, " "));
  }
  return absl::OkStatus();
}

absl::Status ShowFingers(const GlobalFlags& global) {
  const absl::StatusOr<v1::GetFingersResponse> state = global.NewAdmin().Fingers();
  if (!state.ok()) return state.status();
  if (!global.json) {
    absl::c_for_each(state->vnodes(), PrintFingers);
    return absl::OkStatus();
  }
  Json vnodes = Json::array();
  for (const v1::GetFingersResponse::VirtualNode& vnode : state->vnodes()) {
    Json fingers = Json::array();
    for (const v1::GetFingersResponse::Finger& finger : vnode.fingers()) {
      fingers.push_back(
          {{"start", std::to_string(finger.start())}, {"token", std::to_string(finger.token())}});
    }
    vnodes.push_back({{"token", std::to_string(vnode.token())},
                      {"predecessor", std::to_string(vnode.predecessor())},
                      {"successors", Decimals(vnode.successors())},
                      {"fingers", std::move(fingers)}});
  }
  std::cout << Json{{"vnodes", std::move(vnodes)}} << '\n';
  return absl::OkStatus();
}

absl::Status Leave(const GlobalFlags& global, bool force) {
  std::optional<ProgressLine> line(std::in_place);
  absl::Status status = global.NewAdmin().Leave(force, [&](uint32_t arcs_left) {
    line->Show(fmt::format("{} arc(s) to hand over", arcs_left));
  });
  line.reset();
  if (status.ok()) std::cout << (global.json ? R"({"left":true})" : "the node has left") << '\n';
  return status;
}

}  // namespace chord
