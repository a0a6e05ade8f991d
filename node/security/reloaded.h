#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace chord {

// InvalidArgument unless it is a regular file of at most 1 MiB that can be read.
absl::StatusOr<std::string> ReadSmallFile(const std::filesystem::path& path);

// A value made from files that may be replaced while the program runs. Thread-safe.
template <typename T>
class Reloaded {
 public:
  using Parse = std::function<absl::StatusOr<T>(const std::vector<std::string>& contents)>;

  static absl::StatusOr<std::shared_ptr<Reloaded>> Open(std::vector<std::filesystem::path> files,
                                                        Parse parse) {
    std::shared_ptr<Reloaded> opened(new Reloaded(std::move(files), std::move(parse)));
    if (absl::Status status = opened->Reload(); !status.ok()) return status;
    return opened;
  }

  // Never null, and never waits for the disk. It is another object once the files have changed.
  std::shared_ptr<const T> current() const {
    const std::lock_guard lock(current_mutex_);
    return current_;
  }

  // Reads the files again. If they are no good, as when half-written, the value stays as it was.
  absl::Status Reload() {
    const std::lock_guard reloading(reload_mutex_);
    std::vector<std::string> contents;
    for (const std::filesystem::path& file : files_) {
      absl::StatusOr<std::string> content = ReadSmallFile(file);
      if (!content.ok()) return content.status();
      contents.push_back(*std::move(content));
    }
    if (contents == contents_) return absl::OkStatus();
    absl::StatusOr<T> value = parse_(contents);
    if (!value.ok()) return value.status();
    contents_ = std::move(contents);
    const std::lock_guard lock(current_mutex_);
    current_ = std::make_shared<const T>(*std::move(value));
    return absl::OkStatus();
  }

 private:
  Reloaded(std::vector<std::filesystem::path> files, Parse parse)
      : files_(std::move(files)), parse_(std::move(parse)) {}

  const std::vector<std::filesystem::path> files_;
  const Parse parse_;
  std::mutex reload_mutex_;
  std::vector<std::string> contents_;
  mutable std::mutex current_mutex_;
  std::shared_ptr<const T> current_;
};

class Credentials;
class Password;
using TlsDir = Reloaded<Credentials>;
using PasswordFile = Reloaded<Password>;

}  // namespace chord
