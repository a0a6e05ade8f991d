#include "node/security/password.h"

#include <openssl/crypto.h>
#include <openssl/sha.h>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "fmt/core.h"
#include "node/ring/basics.h"

namespace chord {

Password::Password(std::string_view text) {
  CHORD_CHECK(SHA256(reinterpret_cast<const unsigned char*>(text.data()), text.size(),
                     digest_.data()) != nullptr);
}

bool Password::Matches(std::string_view attempt) const {
  return CRYPTO_memcmp(Password(attempt).digest_.data(), digest_.data(), digest_.size()) == 0;
}

absl::StatusOr<std::shared_ptr<PasswordFile>> OpenPasswordFile(const std::filesystem::path& file) {
  return PasswordFile::Open(
      {file}, [file](const std::vector<std::string>& contents) -> absl::StatusOr<Password> {
        const std::string line(
            absl::StripAsciiWhitespace(absl::StripPrefix(contents[0], "\xEF\xBB\xBF")));
        const auto refusal = [&](std::string_view fault) {
          return absl::InvalidArgumentError(
              fmt::format("{} {}; it should hold a password of up to {} bytes, on one line",
                          file.string(), fault, Password::kMaxBytes));
        };
        if (line.empty()) return refusal("is empty");
        if (line.contains('\0')) return refusal("is UTF-16 or binary, not UTF-8");
        if (line.find_first_of("\r\n") != std::string::npos) return refusal("has several lines");
        if (line.size() > Password::kMaxBytes) return refusal("is too long");
        return Password(line);
      });
}

}  // namespace chord
