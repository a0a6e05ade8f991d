// The format of `chord import` and `chord export`: one JSON object a line.
#pragma once

#include <istream>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "nlohmann/json.hpp"

namespace chord {

using Json = nlohmann::ordered_json;

// Sets `name` or, for bytes that aren't UTF-8, `name`_base64.
void SetBytes(Json& object, const std::string& name, const std::string& bytes);

// Plain text as it is. What could pass for something else, or upset a terminal, is put in double
// quotes, with C's escapes.
std::string OneLine(const std::string& bytes);

struct KeyValue {
  std::string key;
  std::string value;
  std::optional<int64_t> expires_at_ms;
};

// Skips a byte-order mark and blank lines, and takes LF or CRLF.
class JsonLinesReader {
 public:
  explicit JsonLinesReader(std::istream& input) : input_(input) {}

  // Nothing at the end. InvalidArgument names the line and the cause.
  absl::StatusOr<std::optional<KeyValue>> Next();

 private:
  absl::StatusOr<bool> ReadLine();
  absl::StatusOr<KeyValue> ParseLine() const;

  std::istream& input_;
  std::string line_;
  uint64_t line_number_ = 0;
};

}  // namespace chord
