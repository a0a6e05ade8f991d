#pragma once

#include <array>
#include <string_view>

#include "node/security/reloaded.h"

namespace chord {

class Password {
 public:
  static constexpr size_t kMaxBytes = 1024;

  explicit Password(std::string_view text);

  // The time that this takes says nothing of the password, not even its length.
  bool Matches(std::string_view attempt) const;

 private:
  std::array<unsigned char, 32> digest_{};
};

// The file has one line. A byte order mark, and white space around the line, are not part of it.
absl::StatusOr<std::shared_ptr<PasswordFile>> OpenPasswordFile(const std::filesystem::path& file);

}  // namespace chord
