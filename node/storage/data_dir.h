#pragma once

#include <filesystem>

#include "absl/status/statusor.h"
#include "node/storage/file.h"

namespace chord {

inline constexpr std::string_view kJournalDir = "journal";
inline constexpr std::string_view kTableDir = "table";

// Creates a data directory, or checks that `dir` is one in a format that this version reads, and
// makes it private to its owner. The directory is locked for as long as the returned file is open.
absl::StatusOr<File> ClaimDataDir(const std::filesystem::path& dir);

// Whether the directory takes a synced write, and has some room to spare.
absl::Status CheckDisk(const std::filesystem::path& dir);

}  // namespace chord
