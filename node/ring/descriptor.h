#pragma once

#include <memory>

#include "absl/status/status.h"
#include "chord/v1/ring.pb.h"
#include "node/ring/basics.h"
#include "node/ring/id_space.h"

namespace chord {

using Descriptor = v1::NodeDescriptor;

// A published descriptor never changes; a higher version replaces it.
using DescriptorPtr = std::shared_ptr<const Descriptor>;

inline NodeId IdOf(const Descriptor& node) { return NodeId{node.id()}; }
inline bool HasLeft(const Descriptor& node) { return node.phase() == Descriptor::LEFT; }
inline IdSpace SpaceOf(const v1::RingSettings& ring) {
  return IdSpace(static_cast<int>(ring.bits()));
}

// "node 00c0ffee00c0ffee at 127.0.0.1:7400", for messages.
std::string NameOf(const Descriptor& node);

// The refusal to remove a node that is up.
absl::Status StillUpError(const Descriptor& node);

// The wanted leader is the first of the wanted voters for which this holds.
inline bool MayLead(const Descriptor& node, bool down) { return !down && !node.stopping(); }

// Whether arcs may be placed on it.
inline bool TakesArcs(const Descriptor& node, bool dead) {
  return node.phase() == Descriptor::MEMBER && !dead;
}

}  // namespace chord
