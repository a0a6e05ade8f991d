#include "node/server/redis/glob.h"

#include <algorithm>

#include "fmt/core.h"
#include "re2/re2.h"

namespace chord::redis {
namespace {

std::string Byte(uint8_t byte) { return fmt::format("\\x{:02x}", byte); }

uint8_t Take(std::string_view& pattern) {
  const auto byte = static_cast<uint8_t>(pattern[0]);
  pattern.remove_prefix(1);
  return byte;
}

// Takes what follows a '['. As in Redis, the pattern's end closes it too.
std::string TakeClass(std::string_view& pattern) {
  const bool negated = pattern.starts_with('^');
  if (negated) Take(pattern);
  std::string members;
  while (!pattern.empty()) {
    const uint8_t first = Take(pattern);
    if (first == ']') break;
    if (first == '\\' && !pattern.empty()) {
      members += Byte(Take(pattern));
    } else if (pattern.size() >= 2 && pattern[0] == '-') {
      Take(pattern);
      const uint8_t last = Take(pattern);
      members += Byte(std::min(first, last)) + "-" + Byte(std::max(first, last));
    } else {
      members += Byte(first);
    }
  }
  if (members.empty()) return negated ? "." : "[^\\x00-\\xff]";
  return (negated ? "[^" : "[") + members + "]";
}

}  // namespace

Glob::Glob(std::string_view pattern) {
  if (pattern == "*") return;
  std::string regex;
  while (!pattern.empty()) {
    const uint8_t byte = Take(pattern);
    if (byte == '*' || byte == '?') {
      regex += byte == '*' ? ".*" : ".";
    } else if (byte == '[') {
      regex += TakeClass(pattern);
    } else {
      regex += Byte(byte == '\\' && !pattern.empty() ? Take(pattern) : byte);
    }
  }
  RE2::Options options(RE2::Latin1);
  options.set_dot_nl(true);
  options.set_log_errors(false);
  regex_ = std::make_shared<const RE2>(regex, options);
}

bool Glob::Matches(std::string_view text) const {
  return !regex_ || RE2::FullMatch({text.data(), text.size()}, *regex_);
}

}  // namespace chord::redis
