// What the product accepts, checked in one place for nodes and clients alike.
#pragma once

#include <chrono>
#include <cstddef>
#include <string_view>

#include "absl/status/status.h"
#include "chord/v1/ring.pb.h"

namespace chord {

inline constexpr size_t kMaxKeyBytes = 64 << 10;
inline constexpr size_t kMaxValueBytes = 16 << 20;
inline constexpr uint32_t kMaxReplicas = 7;
inline constexpr uint32_t kMaxTokensPerNode = 4096;
inline constexpr std::chrono::seconds kDefaultTimeout{10};

// Each returns InvalidArgument, naming the limit.
absl::Status CheckSizes(std::string_view key, std::string_view value);
absl::Status CheckSettings(const v1::RingSettings& settings);

}  // namespace chord
