#include "node/security/reloaded.h"

#include <fstream>

#include "fmt/core.h"

namespace chord {

absl::StatusOr<std::string> ReadSmallFile(const std::filesystem::path& path) {
  constexpr size_t kMostBytes = 1 << 20;
  const auto failure = [&](const std::string& cause) {
    return absl::InvalidArgumentError(fmt::format("can't read {}: {}", path.string(), cause));
  };
  std::error_code error;
  const size_t size = std::filesystem::file_size(path, error);
  if (error == std::errc::not_supported) return failure("it is not a regular file");
  if (error) return failure(error.message());
  if (size > kMostBytes) return failure("it is larger than 1 MiB");
  std::ifstream file(path, std::ios::binary);
  if (!file) return failure(std::generic_category().message(errno));
  std::string content(size, '\0');
  if (!file.read(content.data(), static_cast<std::streamsize>(size)) || file.peek() != EOF) {
    return failure("it changed while it was read");
  }
  return content;
}

}  // namespace chord
