#include "node/ring/descriptor.h"

#include "fmt/core.h"

namespace chord {

std::string NameOf(const Descriptor& node) {
  return fmt::format("node {} at {}", Hex(node.id()), node.address());
}

absl::Status StillUpError(const Descriptor& node) {
  return absl::FailedPreconditionError(fmt::format(
      "node {} is up; to retire it, run `chord --node {} leave`", Hex(node.id()), node.address()));
}

}  // namespace chord
