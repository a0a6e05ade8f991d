#include "tests/storage/crash_points.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <mutex>

#include "tests/support/files.h"

namespace chord {
namespace {

namespace fs = std::filesystem;

// Follows which bytes of which files, and which names in which folders, have been synced.
class Tracker {
 public:
  Tracker(fs::path root, std::function<void(CrashPoint)> report)
      : root_(std::move(root)), report_(std::move(report)) {}

  ~Tracker() {
    for (const auto& [inode, file] : files_) close(file.pin);
  }

  template <typename Call>
  int64_t Intercept(const fs::path& path, bool syncs, Call call) {
    if (!path.string().starts_with(root_.string())) return call();
    const std::lock_guard lock(mutex_);
    Report();
    const int64_t result = call();
    if (syncs && fs::is_directory(path)) {
      synced_names_[path] = NamesIn(path);
    } else if (syncs && fs::exists(path)) {
      files_[Track(path)].synced = ReadFile(path);
    }
    return result;
  }

 private:
  using Names = std::map<fs::path, ino_t>;
  struct File {
    int pin = -1;  // Keeps the inode's number from being used again.
    std::string synced;
  };

  ino_t Track(const fs::path& path) {
    const int fd = open(path.c_str(), O_RDONLY | O_CLOEXEC);
    struct stat status{};
    fstat(fd, &status);
    if (!files_.try_emplace(status.st_ino, File{.pin = fd}).second) close(fd);
    return status.st_ino;
  }

  Names NamesIn(const fs::path& dir) {
    Names names;
    for (const auto& entry : fs::directory_iterator(dir)) names[entry.path()] = Track(entry.path());
    return names;
  }

  void Report() {
    CrashPoint point;
    for (const auto& entry : fs::recursive_directory_iterator(root_)) {
      if (!entry.is_regular_file()) continue;
      const fs::path name = entry.path().lexically_relative(root_);
      const std::string& now = point.killed[name] = ReadFile(entry.path());
      const std::string& synced = files_[Track(entry.path())].synced;
      const size_t first =
          std::mismatch(now.begin(), now.end(), synced.begin(), synced.end()).first - now.begin();
      const size_t cut = first + std::min<size_t>((now.size() - first) / 2, 1000);
      point.torn[name] = now.substr(0, cut) + synced.substr(std::min(cut, synced.size()));
    }
    for (const auto& [dir, names] : synced_names_) {
      if (dir != root_ && !synced_names_[root_].contains(dir)) continue;
      for (const auto& [path, inode] : names) {
        if (!fs::is_directory(path))
          point.power_cut[path.lexically_relative(root_)] = files_[inode].synced;
      }
    }
    report_(std::move(point));
  }

  const fs::path root_;
  std::function<void(CrashPoint)> report_;
  std::mutex mutex_;
  std::map<ino_t, File> files_;
  std::map<fs::path, Names> synced_names_;
};

std::atomic<Tracker*> tracker = nullptr;

template <typename... Arguments>
int64_t AtPath(const fs::path& path, bool syncs, int64_t number, Arguments... arguments) {
  const auto call = [&] { return syscall(number, arguments...); };
  Tracker* const current = tracker;
  return current != nullptr ? current->Intercept(path, syncs, call) : call();
}

template <typename... Arguments>
int64_t AtFile(int fd, bool syncs, int64_t number, Arguments... arguments) {
  if (tracker == nullptr) return syscall(number, fd, arguments...);
  std::error_code ignored;
  return AtPath(fs::read_symlink("/proc/self/fd/" + std::to_string(fd), ignored), syncs, number, fd,
                arguments...);
}

}  // namespace

CrashPoints::CrashPoints(const fs::path& dir, std::function<void(CrashPoint)> report) {
  tracker = new Tracker(fs::canonical(dir), std::move(report));
}

CrashPoints::~CrashPoints() { delete tracker.exchange(nullptr); }

}  // namespace chord

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" {
ssize_t write(int fd, const void* bytes, size_t size) {
  return chord::AtFile(fd, false, SYS_write, bytes, size);
}
ssize_t pwrite(int fd, const void* bytes, size_t size, off_t offset) {
  return chord::AtFile(fd, false, SYS_pwrite64, bytes, size, offset);
}
int fsync(int fd) { return chord::AtFile(fd, true, SYS_fsync); }
int fdatasync(int fd) { return chord::AtFile(fd, true, SYS_fdatasync); }
int rename(const char* from, const char* to) noexcept {
  return chord::AtPath(from, false, SYS_renameat2, AT_FDCWD, from, AT_FDCWD, to, 0);
}
int link(const char* from, const char* to) noexcept {
  return chord::AtPath(from, false, SYS_linkat, AT_FDCWD, from, AT_FDCWD, to, 0);
}
int unlink(const char* path) noexcept {
  return chord::AtPath(path, false, SYS_unlinkat, AT_FDCWD, path, 0);
}
int remove(const char* path) noexcept { return unlink(path) == 0 ? 0 : rmdir(path); }
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
