#pragma once

#include <span>
#include <string_view>

namespace chord::http {

struct PageFile {
  std::string_view name;
  std::string_view content;
};

// The files in page/, as they were at build time.
std::span<const PageFile> PageFiles();

}  // namespace chord::http
