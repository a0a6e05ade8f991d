#include "node/replication/view.h"

namespace chord {

View Decode(const peer::View& view) {
  View decoded{.stamp = Stamp(view.stamp())};
  for (const uint64_t id : view.voters()) decoded.voters.push_back(NodeId{id});
  for (const uint64_t id : view.learners()) decoded.learners.push_back(NodeId{id});
  return decoded;
}

Arc Decode(const peer::Arc& arc) { return {arc.begin(), arc.end()}; }

void Encode(const View& view, peer::View* to) {
  for (const NodeId id : view.voters) to->add_voters(Raw(id));
  for (const NodeId id : view.learners) to->add_learners(Raw(id));
  to->set_stamp(view.stamp.raw());
}

void Encode(const Arc& arc, peer::Arc* to) {
  to->set_begin(arc.begin);
  to->set_end(arc.end);
}

}  // namespace chord
