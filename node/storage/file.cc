#include "node/storage/file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "absl/algorithm/container.h"
#include "fmt/core.h"

namespace chord {

absl::StatusOr<File> File::Open(const std::filesystem::path& path, int flags) {
  File file;
  file.path_ = path;
  file.fd_ = ::open(path.c_str(), flags | O_CLOEXEC, S_IRUSR | S_IWUSR);
  if (file.fd_ < 0) return file.Error("open");
  return file;
}

absl::StatusOr<std::string> File::ReadAll(const std::filesystem::path& path) {
  constexpr size_t kChunkBytes = 1 << 20;
  absl::StatusOr<File> file = Open(path, O_RDONLY);
  if (!file.ok()) return file.status();
  std::string bytes;
  while (true) {
    const size_t size = bytes.size();
    bytes.resize(size + kChunkBytes);
    const ssize_t got = ::read(file->fd_, bytes.data() + size, kChunkBytes);
    if (got < 0) return file->Error("read");
    bytes.resize(size + got);
    if (got == 0) return bytes;
  }
}

absl::Status File::WriteAll(const std::filesystem::path& path, std::string_view bytes) {
  absl::StatusOr<File> draft =
      Open(std::filesystem::path(path).concat(".new"), O_WRONLY | O_CREAT | O_TRUNC);
  if (!draft.ok()) return draft.status();
  CHORD_RETURN_IF_ERROR(draft->WriteAt(0, bytes));
  return draft->SyncAs(path);
}

absl::Status File::SyncDirectory(const std::filesystem::path& path) {
  absl::StatusOr<File> directory = Open(path, O_RDONLY | O_DIRECTORY);
  if (!directory.ok()) return directory.status();
  return ::fsync(directory->fd_) == 0 ? absl::OkStatus() : directory->Error("sync");
}

File::~File() {
  if (fd_ >= 0) ::close(fd_);
}

void File::BypassPageCache() { ::fcntl(fd_, F_SETFL, ::fcntl(fd_, F_GETFL) | O_DIRECT); }

absl::Status File::WriteAt(size_t offset, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t wrote = ::pwrite(fd_, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (wrote < 0) return Error("write");
    bytes.remove_prefix(wrote);
    offset += wrote;
  }
  return absl::OkStatus();
}

absl::Status File::Reserve(size_t bytes) {
  errno = ::posix_fallocate(fd_, 0, static_cast<off_t>(bytes));
  return errno == 0 ? absl::OkStatus() : Error("make room for");
}

absl::Status File::Sync() { return ::fdatasync(fd_) == 0 ? absl::OkStatus() : Error("sync"); }

absl::Status File::SyncAs(const std::filesystem::path& path) {
  CHORD_RETURN_IF_ERROR(Sync());
  if (::rename(path_.c_str(), path.c_str()) != 0) return Error("rename");
  path_ = path;
  return SyncDirectory(path.parent_path());
}

bool File::TryLock() { return ::flock(fd_, LOCK_EX | LOCK_NB) == 0; }

absl::Status File::Error(std::string_view action) const {
  const int cause = errno;
  const bool disk = absl::c_linear_search(kDiskErrors, cause);
  return {disk ? absl::StatusCode::kResourceExhausted : absl::StatusCode::kInternal,
          fmt::format("can't {} {}: {}", action, path_.string(),
                      std::generic_category().message(cause))};
}

}  // namespace chord
