#pragma once

#include <string>

#include "nlohmann/json.hpp"

namespace chord {

using Json = nlohmann::ordered_json;

// Sets `name` or, for bytes that aren't UTF-8, `name`_base64.
void SetBytes(Json& object, const std::string& name, const std::string& bytes);

// As strings, since 64 bits don't fit a JSON number.
template <typename Ids>
Json Decimals(const Ids& ids) {
  Json array = Json::array();
  for (const uint64_t id : ids) array.push_back(std::to_string(id));
  return array;
}

}  // namespace chord
