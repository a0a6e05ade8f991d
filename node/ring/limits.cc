#include "node/ring/limits.h"

#include "fmt/core.h"
#include "node/ring/partitioner.h"

namespace chord {

absl::Status CheckSizes(std::string_view key, std::string_view value) {
  if (key.size() > kMaxKeyBytes) {
    return absl::InvalidArgumentError(
        fmt::format("the key is too large: the limit is 64 KiB ({} bytes)", kMaxKeyBytes));
  }
  if (value.size() > kMaxValueBytes) {
    return absl::InvalidArgumentError(
        fmt::format("the value is too large: the limit is 16 MiB ({} bytes)", kMaxValueBytes));
  }
  return absl::OkStatus();
}

absl::Status CheckSettings(const v1::RingSettings& settings) {
  if (settings.bits() < IdSpace::kMinBits || settings.bits() > IdSpace::kMaxBits) {
    return absl::InvalidArgumentError(fmt::format(
        "a ring has {} to {} bits, not {}", IdSpace::kMinBits, IdSpace::kMaxBits, settings.bits()));
  }
  if (settings.replicas() < 1 || settings.replicas() > kMaxReplicas) {
    return absl::InvalidArgumentError(
        fmt::format("a ring has 1 to {} replicas, not {}", kMaxReplicas, settings.replicas()));
  }
  if (settings.partitioner() != Partitioner::kName) {
    return absl::InvalidArgumentError(
        fmt::format("this version has only the partitioner '{}'", Partitioner::kName));
  }
  return absl::OkStatus();
}

}  // namespace chord
