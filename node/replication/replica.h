#pragma once

#include "node/replication/context.h"

namespace chord {

// What a node does when a leader tells it something. It answers only once all its changes so far
// are durable.
class Replica {
 public:
  explicit Replica(Context& context) : context_(context) {}

  void OnAppend(NodeId from, const peer::Append& append);
  void OnCheck(NodeId from, Round round);
  void OnFetch(NodeId from, const peer::Fetch& fetch);
  void OnCompare(NodeId from, const peer::Compare& compare);
  void OnDrop(NodeId from, const peer::Drop& drop);

 private:
  void OnClaim(NodeId from, const peer::Claim& claim, uint32_t index, peer::Ack& ack);

  // Whether this node is in a view of that term there, and has seen no higher term.
  bool Follows(const Fragment& fragment, Term term) const;
  bool Follows(const Arc& arc, Term term) const;

  // Starts the answer to a comparison; null if it had to be refused.
  peer::Comparison* StartComparison(NodeId from, const peer::Compare& compare, const Position& end,
                                    size_t bytes);
  void ComparePage(NodeId from, const peer::Compare& compare, const Page& page);

  Context& context_;
};

// A page's records are spread over buckets, whose digests are compared. A difference then costs
// only a list of one bucket's keys.
size_t BucketOf(PositionView position, size_t buckets);
std::vector<uint64_t> BucketDigests(const Page& page, size_t buckets);

}  // namespace chord
