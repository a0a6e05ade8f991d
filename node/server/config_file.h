// The format of chordd's config file: lines of NAME = VALUE, and comments.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace chord {

struct Setting {
  std::string flag;  // Such as --data-dir.
  std::string value;
  std::string origin;  // For messages: FILE:LINE, or a variable's name.
};

// The flag for a name in any letter case, with hyphens or underscores: DATA_DIR is --data-dir.
std::string FlagNamed(const std::string& name);

// In the file's order, with no name twice and no empty value. Errors start with the origin.
absl::StatusOr<std::vector<Setting>> ReadConfigFile(const std::string& path);

}  // namespace chord
