#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "chord/v1/admin.pb.h"

namespace chord {

// How a node that can't use its disk begins each refusal.
inline constexpr std::string_view kDiskProblemPrefix = "its disk is full or failing";

// The whole ring, put together from its nodes' reports.
struct RingStatus {
  struct Node {
    v1::Member member;  // Up exactly if it reported.
    uint64_t keys = 0;
    uint64_t replica_keys = 0;
    uint64_t tombstones = 0;
    int64_t clock_skew_ms = 0;
    // Why it should not be stopped now; empty if that is safe.
    std::string needed_because;
  };

  // How many more of each may fail now, whichever they are, with every key still available.
  struct Tolerance {
    bool exceeded = false;  // Some keys are unavailable already.
    size_t nodes = 0;
    std::optional<size_t> zones;  // In a ring that has them.
  };
  struct Handover {
    size_t arcs_left = 0;
    uint64_t bytes_copied = 0;  // By the nodes that are up, since each started.
  };

  v1::RingSettings settings;
  v1::Layout layout;
  std::vector<Node> nodes;  // By address.
  Tolerance tolerance;
  Handover handover;
  std::vector<v1::HotKey> hot_keys;  // The hottest first.
  // In an ordered ring: when the ranges were last seen to need nothing.
  std::optional<std::chrono::milliseconds> ranges_settled_ago;
  // Empty only if routing is stable, nothing is left to move, and every arc is led where it
  // belongs with all its replicas.
  std::vector<std::string> problems;
  // What an operator should see to, although the ring copes with it.
  std::vector<std::string> warnings;

  bool healthy() const { return problems.empty(); }
  size_t NodesUp() const;
  std::vector<v1::Member> Members() const;
};

// `reports` are from nodes of one ring, and there is at least one.
RingStatus Assess(const std::vector<v1::NodeReport>& reports,
                  const std::map<std::string, std::string>& disk_problems_by_address = {});

const v1::Layout& NewestLayout(const std::vector<v1::NodeReport>& reports);

// Every node that any of them knows, each by its latest descriptor.
std::vector<v1::Member> MembersOf(const std::vector<v1::NodeReport>& reports);

}  // namespace chord
