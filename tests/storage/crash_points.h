#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <string>

namespace chord {

// A directory's files, by relative path.
using DiskImage = std::map<std::filesystem::path, std::string>;

struct CrashPoint {
  DiskImage killed;     // All that was written.
  DiskImage power_cut;  // Only the bytes and the names that were synced.
  DiskImage torn;       // All names, but only half of the bytes that weren't synced.
};

// While it exists, it stands in for the C library's write, sync, rename, link and unlink calls,
// RocksDB's included. Before each one under `dir`, with all other such calls held up, it reports
// what a crash would leave. `dir` must start empty.
class CrashPoints {
 public:
  CrashPoints(const std::filesystem::path& dir, std::function<void(CrashPoint)> report);
  ~CrashPoints();
};

}  // namespace chord
