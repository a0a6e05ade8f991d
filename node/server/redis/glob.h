#pragma once

#include <memory>
#include <string_view>

namespace re2 {
class RE2;
}

namespace chord::redis {

// A Redis pattern, with *, ?, [a-z], [^a] and \. Matching takes time linear in the text.
class Glob {
 public:
  static constexpr size_t kMaxBytes = 4096;

  // The pattern is at most kMaxBytes long.
  explicit Glob(std::string_view pattern);

  bool Matches(std::string_view text) const;
  // What all matches of a pattern start with.
  static std::string_view PrefixOf(std::string_view pattern) {
    return pattern.substr(0, pattern.find_first_of("*?[\\"));
  }

 private:
  std::shared_ptr<const re2::RE2> regex_;  // Null if everything matches.
};

}  // namespace chord::redis
