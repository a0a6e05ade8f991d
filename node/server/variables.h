#pragma once

#include <string_view>

namespace chord {

// chordd takes its flags also from the environment variables that start with this.
inline constexpr std::string_view kVariablePrefix = "CHORDD_";

}  // namespace chord
