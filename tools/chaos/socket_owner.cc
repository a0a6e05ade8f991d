#include "tools/chaos/socket_owner.h"

#include <filesystem>
#include <fstream>
#include <string>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "fmt/core.h"

namespace chord::chaos {
namespace {

// As /proc/PID/fd names it; empty if there is no such connection.
std::string SocketName(uint16_t from_port, uint16_t to_port) {
  constexpr size_t kLocal = 1;
  constexpr size_t kRemote = 2;
  constexpr size_t kInode = 9;
  const std::string from = fmt::format(":{:04X}", from_port);
  const std::string to = fmt::format(":{:04X}", to_port);
  for (const char* table : {"/proc/net/tcp6", "/proc/net/tcp"}) {
    std::ifstream lines(table);
    for (std::string line; std::getline(lines, line);) {
      if (!absl::StrContains(line, from)) continue;
      const std::vector<std::string> fields = absl::StrSplit(line, ' ', absl::SkipEmpty());
      if (fields.size() > kInode && fields[kLocal].ends_with(from) &&
          fields[kRemote].ends_with(to) && fields[kInode] != "0") {
        return fmt::format("socket:[{}]", fields[kInode]);
      }
    }
  }
  return "";
}

}  // namespace

std::optional<size_t> FindSocketOwner(const std::vector<pid_t>& processes, uint16_t from_port,
                                      uint16_t to_port) {
  namespace fs = std::filesystem;
  const std::string name = SocketName(from_port, to_port);
  for (size_t i = 0; i < processes.size() && !name.empty(); ++i) {
    std::error_code error;  // The process may exit at any moment.
    for (fs::directory_iterator file(fmt::format("/proc/{}/fd", processes[i]), error), end;
         file != end; file.increment(error)) {
      if (fs::read_symlink(file->path(), error) == name) return i;
    }
  }
  return std::nullopt;
}

}  // namespace chord::chaos
