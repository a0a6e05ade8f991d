#include "tools/cli/atomic_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <random>

#include "fmt/core.h"

namespace chord {
namespace {

namespace fs = std::filesystem;

std::atomic<const char*> draft_to_remove = nullptr;

void RemoveDraftAndEnd(int signal) {
  if (const char* draft = draft_to_remove) unlink(draft);
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

void RemoveOnSignals(const char* draft) {
  draft_to_remove = draft;
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGQUIT}) {
    if (std::signal(signal, RemoveDraftAndEnd) == SIG_IGN) std::signal(signal, SIG_IGN);
  }
  std::signal(SIGXFSZ, SIG_IGN);  // The write fails instead.
}

}  // namespace

AtomicFile::~AtomicFile() {
  if (file_ == nullptr) return;
  std::fclose(file_);
  unlink(draft_.c_str());
  draft_to_remove = nullptr;
}

absl::Status AtomicFile::Open(const std::string& path) {
  std::error_code error;
  const fs::file_status old = fs::status(path, error);
  if (!fs::path(path).has_filename() || (fs::exists(old) && !fs::is_regular_file(old))) {
    return absl::InvalidArgumentError(
        fmt::format("can't write '{}': give the name of a regular file", path));
  }
  path_ = fs::weakly_canonical(fs::path(".") / path, error);
  if (error)
    return absl::InvalidArgumentError(fmt::format("can't write {}: {}", path, error.message()));
  draft_ = path_.parent_path() / fmt::format(".chord-draft-{:08x}", std::random_device()());
  RemoveOnSignals(draft_.c_str());

  constexpr mode_t kPrivate = S_IRUSR | S_IWUSR;
  int fd = open(path_.parent_path().c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, kPrivate);
  nameless_ = fd >= 0;
  if (!nameless_) fd = open(draft_.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, kPrivate);
  if (fd >= 0) file_ = fdopen(fd, "w");
  if (file_ != nullptr) return absl::OkStatus();
  draft_to_remove = nullptr;
  return Failure(absl::StatusCode::kInvalidArgument);
}

absl::Status AtomicFile::Append(std::string_view bytes) {
  return std::fwrite(bytes.data(), 1, bytes.size(), file_) == bytes.size() ? absl::OkStatus()
                                                                           : Failure();
}

absl::Status AtomicFile::Commit() {
  if (std::fflush(file_) != 0 || fsync(fileno(file_)) != 0) return Failure();
  // A link can't replace a file, so even a nameless one goes by way of the draft's name.
  const std::string self = fmt::format("/proc/self/fd/{}", fileno(file_));
  if (nameless_ && linkat(AT_FDCWD, self.c_str(), AT_FDCWD, draft_.c_str(), AT_SYMLINK_FOLLOW) != 0)
    return Failure();
  if (std::rename(draft_.c_str(), path_.c_str()) != 0) return Failure();

  const int folder = open(path_.parent_path().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (folder < 0) return Failure(absl::StatusCode::kUnknown);
  absl::Status status = fsync(folder) == 0 ? absl::OkStatus() : Failure(absl::StatusCode::kUnknown);
  close(folder);
  return status;
}

absl::Status AtomicFile::Failure(absl::StatusCode code) const {
  const std::string cause = std::generic_category().message(errno);
  return {code, fmt::format("can't write {}: {}", path_.string(), cause)};
}

}  // namespace chord
