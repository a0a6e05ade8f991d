#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "node/core/request_stats.h"
#include "node/replication/events.h"

namespace chord {
class Member;
}

namespace chord::http {

// What a node's metrics need from the loop. Taking it reads no keys, and asks no peer.
struct MemberSample {
  static MemberSample Of(Member& member);

  std::string node_id;
  std::string ring_id;
  std::string address;
  std::string zone;
  bool ready = false;

  RequestStats requests;
  size_t requests_under_way = 0;
  EventCounts events{};

  size_t arcs_led = 0;
  size_t arcs_followed = 0;
  size_t arcs_leaderless = 0;
  size_t arcs_under_replicated = 0;
  size_t arcs_to_hand_over = 0;
  uint64_t handover_bytes = 0;
  bool handover_paused = false;

  size_t nodes_up = 0;
  size_t nodes_down = 0;
  size_t nodes_dead = 0;

  int64_t clock_skew_ms = 0;
  bool clock_disputed = false;
};

// In Prometheus's text format. A node that serves no ring has no sample.
std::string Metrics(const std::optional<MemberSample>& sample,
                    const std::filesystem::path& data_dir);

}  // namespace chord::http
