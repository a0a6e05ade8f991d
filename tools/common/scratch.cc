#include "tools/common/scratch.h"

#include <unistd.h>

#include <atomic>
#include <cstdlib>

#include "fmt/core.h"
#include "node/ring/basics.h"
#include "node/rpc/address.h"

namespace chord {

ScratchDir::ScratchDir() {
  std::string pattern = std::filesystem::temp_directory_path() / "chord-XXXXXX";
  CHORD_CHECK(mkdtemp(pattern.data()) != nullptr);
  path_ = pattern;
}

ScratchDir::~ScratchDir() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string NewLoopbackAddress() {
  static std::atomic<uint16_t> next_port = 17400;  // Below the range of outgoing connections.
  const int pid = getpid();
  Address address{fmt::format("127.{}.{}.{}", 64 + (pid >> 16), pid >> 8 & 255, pid & 255)};
  do {
    address.port = next_port++;
    CHORD_CHECK(address.port != 0);
  } while (!address.CheckFree().ok());
  return fmt::format("{}:{}", address.host, address.port);
}

}  // namespace chord
