// The format of `chord import` and `chord export`: one JSON object a line.
#pragma once

#include <fstream>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "node/ring/limits.h"
#include "node/rpc/json.h"
#include "tools/cli/key_value.h"

namespace chord {

// JSON may spend six bytes on one.
inline constexpr size_t kLongestJsonLine = 6 * (kMaxKeyBytes + kMaxValueBytes) + 1024;

// Plain text as it is. What could pass for something else, or upset a terminal, is put in double
// quotes, with C's escapes.
std::string OneLine(const std::string& bytes);

// One line of an export, without its line feed.
std::string ToJsonLine(const KeyValue& entry);

// The lines of a text file. Skips a byte-order mark and blank lines, and takes LF or CRLF.
class LineReader {
 public:
  LineReader(std::istream& input, size_t longest) : input_(input), longest_(longest) {}

  // Returns false at the end.
  absl::StatusOr<bool> Next();
  const std::string& line() const { return line_; }
  // InvalidArgument, naming the line.
  absl::Status Error(std::string_view cause) const;

 private:
  absl::StatusOr<bool> ReadLine();

  std::istream& input_;
  size_t longest_;
  std::string line_;
  uint64_t line_number_ = 0;
};

// Opens a file or, for "-", standard input.
absl::StatusOr<std::istream*> OpenInput(const std::string& path, std::ifstream& file);

class JsonLinesReader {
 public:
  explicit JsonLinesReader(std::istream& input);

  // Nothing at the end. InvalidArgument names the line and the cause.
  absl::StatusOr<std::optional<KeyValue>> Next();

  // Doesn't name the line.
  static absl::StatusOr<KeyValue> Parse(const std::string& line);

 private:
  LineReader lines_;
};

}  // namespace chord
