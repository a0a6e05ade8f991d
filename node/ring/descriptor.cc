#include "node/ring/descriptor.h"

#include "fmt/core.h"

namespace chord {

std::string NameOf(const Descriptor& node) {
  return fmt::format("node {} at {}", Hex(node.id()), node.address());
}

}  // namespace chord
