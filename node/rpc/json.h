#pragma once

#include <string>

#include "nlohmann/json.hpp"

namespace chord {

using Json = nlohmann::ordered_json;

// Sets `name` or, for bytes that aren't UTF-8, `name`_base64.
void SetBytes(Json& object, const std::string& name, const std::string& bytes);

}  // namespace chord
