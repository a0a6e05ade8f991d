#include "node/storage/data_dir.h"

#include <fcntl.h>

#include "absl/strings/escaping.h"
#include "fmt/core.h"

namespace chord {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kFormatFile = "FORMAT";
constexpr std::string_view kFormat = "ChordKV data directory, format 1\n";

absl::Status WriteFormat(const fs::path& dir) {
  CHORD_RETURN_IF_ERROR(File::WriteAll(dir / kFormatFile, kFormat));
  return File::SyncDirectory(dir / "..");
}

absl::Status CheckFormat(const fs::path& dir) {
  std::error_code error;
  if (fs::exists(dir / kFormatFile, error)) {
    const absl::StatusOr<std::string> format = File::ReadAll(dir / kFormatFile);
    if (!format.ok()) return format.status();
    if (*format == kFormat) return absl::OkStatus();
    constexpr size_t kLongestQuote = 80;
    const std::string found = format->substr(0, std::min(format->find('\n'), kLongestQuote));
    return absl::FailedPreconditionError(fmt::format(
        "{} says '{}', and this chordd reads only '{}'; use the version of ChordKV that wrote it, "
        "or a later one",
        (dir / kFormatFile).string(), absl::CHexEscape(found),
        kFormat.substr(0, kFormat.size() - 1)));
  }
  for (const std::string_view own : {kJournalDir, kTableDir}) {
    if (fs::exists(dir / own, error)) {
      return absl::FailedPreconditionError(fmt::format(
          "{} has a '{}' but no {} file, so it is not a whole ChordKV data directory; use an "
          "empty one",
          dir.string(), own, kFormatFile));
    }
  }
  return WriteFormat(dir);
}

}  // namespace

absl::Status CheckDisk(const fs::path& dir) {
  constexpr size_t kLeastRoom = 8 << 20;
  const fs::path path = dir / "probe";
  absl::StatusOr<File> probe = File::Open(path, O_WRONLY | O_CREAT);
  if (!probe.ok()) return probe.status();
  std::error_code ignored;  // The next check takes it over.
  fs::remove(path, ignored);
  CHORD_RETURN_IF_ERROR(probe->Reserve(kLeastRoom));
  CHORD_RETURN_IF_ERROR(probe->WriteAt(0, kFormat));
  return probe->Sync();
}

absl::StatusOr<File> ClaimDataDir(const fs::path& dir) {
  std::error_code error;
  fs::create_directories(dir, error);
  if (error) {
    return absl::FailedPreconditionError(
        fmt::format("can't create data directory {}: {}", dir.string(), error.message()));
  }
  absl::StatusOr<File> lock = File::Open(dir, O_RDONLY | O_DIRECTORY);
  if (!lock.ok()) return lock;
  if (!lock->TryLock()) {
    return absl::FailedPreconditionError(fmt::format(
        "data directory {} is in use by another chordd; each node needs its own", dir.string()));
  }
  CHORD_RETURN_IF_ERROR(CheckFormat(dir));
  // A mounted volume's root may belong to someone else. What goes inside it is private anyway.
  fs::permissions(dir, fs::perms::owner_all, error);
  return lock;
}

}  // namespace chord
