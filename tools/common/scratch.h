// What a ring of throwaway processes needs to itself: a folder and loopback addresses.
#pragma once

#include <filesystem>
#include <string>

namespace chord {

// A new private folder, which the destructor removes with all that is in it.
class ScratchDir {
 public:
  ScratchDir();
  ScratchDir(const ScratchDir&) = delete;
  ScratchDir& operator=(const ScratchDir&) = delete;
  ~ScratchDir();

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

// HOST:PORT that is free, and that this process hasn't been given before. The host is a loopback
// address made from the process id, so programs that run side by side can't collide.
std::string NewLoopbackAddress();

}  // namespace chord
