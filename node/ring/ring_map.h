#pragma once

#include <vector>

#include "absl/container/btree_map.h"
#include "chord/v1/ring.pb.h"
#include "node/ring/partitioner.h"
#include "node/ring/token_table.h"

namespace chord {

// A ring as seen from outside at one moment, and where its keys belong.
class RingMap {
 public:
  // Nodes that have left are dropped.
  RingMap(const v1::RingSettings& settings, const v1::Layout& layout,
          const std::vector<v1::Member>& members);

  const v1::RingSettings& settings() const { return settings_; }
  const Partitioner& partitioner() const { return partitioner_; }
  const TokenTable& table() const { return table_; }
  const absl::btree_map<NodeId, v1::Member>& members() const { return members_; }

  bool IsUp(NodeId node) const;
  std::vector<Token> WantedVoters(Id id) const;
  // None if all the wanted voters are down.
  NodeId WantedLeader(Id id) const;

  // Calls `visit(stretch, wanted voters)` for each stretch of the arc, in order.
  template <typename Visit>
  void ForEachStretch(Arc arc, Visit visit) const {
    while (!arc.empty()) {
      const std::vector<Token> wanted = WantedVoters(partitioner_.IdAt(arc.begin));
      if (wanted.empty()) return;
      NodeList nodes;
      for (const Token& token : wanted) nodes.push_back(token.node);
      Position end = std::min(arc.end, partitioner_.EndOfOwner(arc.begin, wanted.front().id));
      visit(Arc{std::exchange(arc.begin, end), end}, nodes);
    }
  }

 private:
  v1::RingSettings settings_;
  Partitioner partitioner_;
  TokenTable table_;
  absl::btree_map<NodeId, v1::Member> members_;
};

}  // namespace chord
