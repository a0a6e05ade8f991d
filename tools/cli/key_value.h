#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

namespace chord {

// What imports, exports and backups carry of a key.
struct KeyValue {
  std::string key;
  std::string value;
  std::optional<int64_t> expires_at_ms;

  size_t bytes() const { return key.size() + value.size(); }
};

// This machine's clock, in the unit of deadlines.
inline int64_t UnixMsNow() {
  using std::chrono::milliseconds;
  return floor<milliseconds>(std::chrono::system_clock::now()).time_since_epoch().count();
}

}  // namespace chord
