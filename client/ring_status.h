#pragma once

#include <string>
#include <vector>

#include "chord/v1/admin.pb.h"

namespace chord {

// The whole ring, put together from its nodes' reports.
struct RingStatus {
  struct Node {
    v1::Member member;  // Up exactly if it reported.
    uint64_t keys = 0;
    uint64_t replica_keys = 0;
    uint64_t tombstones = 0;
    int64_t clock_skew_ms = 0;
  };

  v1::RingSettings settings;
  std::vector<Node> nodes;  // By address.
  // Empty only if routing is stable, nothing is left to move, and every arc is led where it
  // belongs with all its replicas.
  std::vector<std::string> problems;
  // What an operator should see to, although the ring copes with it.
  std::vector<std::string> warnings;

  bool healthy() const { return problems.empty(); }
  size_t NodesUp() const;
};

// `reports` are from nodes of one ring, and there is at least one.
RingStatus Assess(const std::vector<v1::NodeReport>& reports);

// Every node that any of them knows, each by its latest descriptor.
std::vector<v1::Member> MembersOf(const std::vector<v1::NodeReport>& reports);

}  // namespace chord
