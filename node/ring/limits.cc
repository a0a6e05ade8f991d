#include "node/ring/limits.h"

#include <cmath>

#include "absl/algorithm/container.h"
#include "absl/strings/ascii.h"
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

absl::Status CheckTtl(int64_t ttl_ms) {
  if (ttl_ms >= 1 && ttl_ms <= kMaxTtl.count()) return absl::OkStatus();
  return absl::InvalidArgumentError("a time-to-live must be from 1 ms to 100 years");
}

absl::Status CheckDeadline(int64_t unix_ms) {
  if (unix_ms >= 1 && unix_ms <= kLatestDeadlineMs) return absl::OkStatus();
  return absl::InvalidArgumentError(
      "a deadline must be milliseconds since 1970, up to the end of the year 9999");
}

absl::Status CheckZone(std::string_view zone) {
  constexpr size_t kLongest = 128;
  if (zone.size() <= kLongest && absl::c_all_of(zone, absl::ascii_isprint)) return absl::OkStatus();
  return absl::InvalidArgumentError(
      fmt::format("a zone's name is up to {} printable ASCII characters", kLongest));
}

absl::StatusOr<uint32_t> TokensFor(double weight, uint32_t vnodes) {
  const double tokens = std::round(vnodes * weight);
  if (weight > 0 && tokens <= kMaxTokensPerNode) return std::max(1U, static_cast<uint32_t>(tokens));
  return absl::InvalidArgumentError(fmt::format(
      "a weight must be above 0, and times --vnodes ({}) at most {}", vnodes, kMaxTokensPerNode));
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
  return Partitioner::CheckName(settings.partitioner());
}

}  // namespace chord
