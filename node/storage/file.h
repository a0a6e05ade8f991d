#pragma once

#include <array>
#include <cerrno>
#include <filesystem>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

// Returns from the calling function if `expression`, an absl::Status, is an error.
#define CHORD_RETURN_IF_ERROR(expression) \
  if (absl::Status failure = (expression); !failure.ok()) return failure

namespace chord {

// The disk is full or failing.
inline constexpr std::array kDiskErrors = {ENOSPC, EDQUOT, EFBIG, EIO, EROFS};

// An open file or directory. Errors name the path, and are ResourceExhausted if the disk is full or
// failing.
class File {
 public:
  // `flags` are those of open(2). A new file is readable by its owner only.
  static absl::StatusOr<File> Open(const std::filesystem::path& path, int flags);
  static absl::StatusOr<std::string> ReadAll(const std::filesystem::path& path);
  // Atomically and durably.
  static absl::Status WriteAll(const std::filesystem::path& path, std::string_view bytes);
  static absl::Status SyncDirectory(const std::filesystem::path& path);

  File() = default;
  File(File&& other) noexcept { *this = std::move(other); }
  File& operator=(File&& other) noexcept {
    std::swap(fd_, other.fd_);
    std::swap(path_, other.path_);
    return *this;
  }
  ~File();

  // A hint. After it, writes must be of whole 4 KiB blocks, in the file and in memory.
  void BypassPageCache();
  absl::Status WriteAt(size_t offset, std::string_view bytes);
  absl::Status Reserve(size_t bytes);
  absl::Status Sync();
  // Syncs the file and then gives it this name, durably, so the name never has part of it.
  absl::Status SyncAs(const std::filesystem::path& path);

  // Takes an exclusive lock until the file is closed; false if another process has it.
  bool TryLock();

 private:
  absl::Status Error(std::string_view action) const;

  int fd_ = -1;
  std::filesystem::path path_;
};

}  // namespace chord
