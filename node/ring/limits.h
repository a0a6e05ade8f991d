// What the product accepts, checked in one place for nodes and clients alike.
#pragma once

#include <chrono>
#include <cstddef>
#include <string_view>

#include "absl/status/statusor.h"
#include "chord/v1/ring.pb.h"

namespace chord {

inline constexpr size_t kMaxKeyBytes = 64 << 10;
inline constexpr size_t kMaxValueBytes = 16 << 20;
inline constexpr uint32_t kMaxReplicas = 7;
inline constexpr uint32_t kDefaultVnodes = 128;
inline constexpr uint32_t kMaxTokensPerNode = 4096;
inline constexpr std::chrono::seconds kDefaultTimeout{10};
// A little longer than any real use, so that seconds given as nanoseconds are caught.
inline constexpr std::chrono::milliseconds kMaxTtl = std::chrono::years(100);
inline constexpr int64_t kLatestDeadlineMs = 253'402'300'799'999;  // The end of the year 9999.

// Each returns InvalidArgument, naming the limit.
absl::Status CheckSizes(std::string_view key, std::string_view value);
absl::Status CheckTtl(int64_t ttl_ms);
absl::Status CheckDeadline(int64_t unix_ms);
absl::Status CheckZone(std::string_view zone);
absl::Status CheckSettings(const v1::RingSettings& settings);

// How many tokens a node of this weight takes.
absl::StatusOr<uint32_t> TokensFor(double weight, uint32_t vnodes);

}  // namespace chord
