#include "node/ring/basics.h"

#include <cstdlib>

#include "fmt/core.h"

namespace chord {

void CheckFailed(const char* condition, const char* file, int line) {
  fmt::print(stderr, "{}:{}: invariant broken: {}\n", file, line, condition);
  std::abort();
}

std::string Hex(uint64_t number) { return fmt::format("{:016x}", number); }

}  // namespace chord
