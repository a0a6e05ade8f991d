#pragma once

#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>

namespace chord {

inline std::string ReadFile(const std::filesystem::path& path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  return bytes.str();
}

inline void WriteFile(const std::filesystem::path& path, const std::string& bytes) {
  std::ofstream(path, std::ios::binary | std::ios::trunc) << bytes;
}

inline void CopyTree(const std::filesystem::path& from, const std::filesystem::path& to) {
  std::filesystem::remove_all(to);
  std::filesystem::copy(from, to, std::filesystem::copy_options::recursive);
}

// The journal file that a data directory's node wrote last.
inline std::filesystem::path LastJournal(const std::filesystem::path& data_dir) {
  std::filesystem::path last;
  for (const auto& entry : std::filesystem::directory_iterator(data_dir / "journal")) {
    if (entry.path().extension() == ".log") last = std::max(last, entry.path());
  }
  return last;
}

}  // namespace chord
