#pragma once

#include <cstdio>
#include <filesystem>
#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace chord {

// A file, private to its owner, that gets its name only once it is whole and on disk. Until then
// it has none, so nothing is left however the process ends. Where the file system can't do that, as
// on NFS, it is a hidden draft that only SIGKILL or a crash leaves behind.
//
// It handles the signals that end a process, so there may be only one at a time.
class AtomicFile {
 public:
  AtomicFile() = default;
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  // Discards the file, unless it was committed.
  ~AtomicFile();

  // InvalidArgument if no regular file can be put at `path`. A symbolic link is followed.
  absl::Status Open(const std::string& path);
  absl::Status Append(std::string_view bytes);
  // Replaces any file that has the name.
  absl::Status Commit();

 private:
  absl::Status Failure(absl::StatusCode code = absl::StatusCode::kInternal) const;

  std::filesystem::path path_;
  std::filesystem::path draft_;
  std::FILE* file_ = nullptr;
  bool nameless_ = true;
};

}  // namespace chord
