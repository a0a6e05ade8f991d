#pragma once

#include <sys/types.h>

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "node/ring/basics.h"

namespace chord {

// A child process. It is only ever signalled by its id while it is unreaped, and the destructor
// kills it. It also dies with the thread that started it. It inherits no CHORDD_ variable.
class Process {
 public:
  struct Files {
    std::filesystem::path input = "/dev/null";
    std::filesystem::path output;  // Appended to.
    std::filesystem::path errors;  // Likewise.
  };

  static absl::StatusOr<Process> Start(const std::vector<std::string>& command, const Files& files);

  // The program of this name next to the running one.
  static std::string Sibling(const std::string& name);

  Process(Process&& other) noexcept { *this = std::move(other); }
  Process& operator=(Process&& other) noexcept {
    std::swap(pid_, other.pid_);
    std::swap(exit_status_, other.exit_status_);
    return *this;
  }
  ~Process();

  pid_t pid() const { return pid_; }
  void Signal(int signal);

  // The exit status, or 128 plus the signal that ended it; nothing if it runs past the timeout.
  std::optional<int> Wait(Duration timeout);
  std::optional<int> Poll() { return Wait(Duration()); }

 private:
  explicit Process(pid_t pid) : pid_(pid) {}

  pid_t pid_ = 0;
  std::optional<int> exit_status_;
};

}  // namespace chord
