#include "node/rpc/json.h"

#include <utf8.h>

#include "absl/strings/escaping.h"

namespace chord {

void SetBytes(Json& object, const std::string& name, const std::string& bytes) {
  if (utf8::is_valid(bytes.begin(), bytes.end())) {
    object[name] = bytes;
  } else {
    object[name + "_base64"] = absl::Base64Escape(bytes);
  }
}

}  // namespace chord
