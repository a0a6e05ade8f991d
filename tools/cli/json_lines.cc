#include "tools/cli/json_lines.h"

#include <utf8.h>

#include <array>
#include <filesystem>
#include <iostream>

#include "absl/algorithm/container.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "fmt/core.h"
#include "node/ring/limits.h"

namespace chord {
namespace {

constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

absl::StatusOr<std::string> TakeBytes(Json& object, const std::string& name) {
  const auto text = object.find(name);
  const auto base64 = object.find(name + "_base64");
  if ((text == object.end()) == (base64 == object.end())) {
    return absl::InvalidArgumentError(
        fmt::format(R"(it needs exactly one of "{0}" and "{0}_base64")", name));
  }
  const auto field = text != object.end() ? text : base64;
  if (!field->is_string()) {
    return absl::InvalidArgumentError(
        fmt::format(R"("{}" must be a string, not {})", field.key(), field->type_name()));
  }
  std::string bytes = std::move(field->get_ref<std::string&>());
  if (field == text) return bytes;
  std::string decoded;
  if (absl::Base64Unescape(bytes, &decoded)) return decoded;
  return absl::InvalidArgumentError(fmt::format(R"("{}" is not valid base64)", field.key()));
}

// Spreadsheets and data frames write whole numbers as 1.8e12 or "1800000000000".
absl::StatusOr<std::optional<int64_t>> DeadlineIn(const Json& object) {
  const auto field = object.find("expires_at_ms");
  if (field == object.end() || field->is_null()) return std::nullopt;
  int64_t deadline = 0;
  if (field->is_number()) {
    const auto number = field->get<double>();
    if (number >= 1 && number <= kLatestDeadlineMs) deadline = static_cast<int64_t>(number);
  } else if (field->is_string() && !absl::SimpleAtoi(field->get<std::string>(), &deadline)) {
    deadline = 0;
  }
  // Seconds since 1970 would read as a deadline long past, and the key would vanish unnoticed.
  constexpr int64_t kEarliestPlausible = 100'000'000'000;
  if (deadline >= kEarliestPlausible && CheckDeadline(deadline).ok()) return deadline;
  return absl::InvalidArgumentError(
      R"("expires_at_ms" must be milliseconds since 1970, for a year from 1974 to 9999, or null)");
}

}  // namespace

std::string OneLine(const std::string& bytes) {
  // The C1 controls are U+0080 to U+009F.
  const auto is_c1 = [](uint8_t a, uint8_t b) { return a == 0xC2 && b < 0xA0; };
  const bool plain = !bytes.empty() && bytes[0] != '"' &&
                     utf8::is_valid(bytes.begin(), bytes.end()) &&
                     absl::c_none_of(bytes, absl::ascii_iscntrl) &&
                     absl::c_adjacent_find(bytes, is_c1) == bytes.end();
  return plain ? bytes : '"' + absl::CHexEscape(bytes) + '"';
}

absl::StatusOr<std::istream*> OpenInput(const std::string& path, std::ifstream& file) {
  if (path == "-") return &std::cin;
  file.open(path, std::ios::binary);
  std::error_code error(file ? 0 : errno, std::generic_category());
  if (file && std::filesystem::is_directory(path, error))
    error = std::make_error_code(std::errc::is_a_directory);
  if (error)
    return absl::InvalidArgumentError(fmt::format("can't read {}: {}", path, error.message()));
  return &file;
}

JsonLinesReader::JsonLinesReader(std::istream& input) : lines_(input, kLongestJsonLine) {}

absl::StatusOr<std::optional<KeyValue>> JsonLinesReader::Next() {
  const absl::StatusOr<bool> more = lines_.Next();
  if (!more.ok()) return more.status();
  if (!*more) return std::nullopt;
  absl::StatusOr<KeyValue> entry = Parse(lines_.line());
  if (!entry.ok()) return lines_.Error(std::string(entry.status().message()));
  return std::move(*entry);
}

absl::Status LineReader::Error(std::string_view cause) const {
  return absl::InvalidArgumentError(fmt::format("line {}: {}", line_number_, cause));
}

absl::StatusOr<bool> LineReader::Next() {
  while (true) {
    absl::StatusOr<bool> more = ReadLine();
    if (!more.ok() || !*more) return more;
    if (line_.starts_with(kByteOrderMark)) line_.erase(0, kByteOrderMark.size());
    if (line_.ends_with('\r')) line_.pop_back();
    if (!absl::StripAsciiWhitespace(line_).empty()) return true;
  }
}

// In pieces, so that a file without line ends is refused before it fills the memory.
absl::StatusOr<bool> LineReader::ReadLine() {
  ++line_number_;
  line_.clear();
  std::array<char, 4096> piece;
  while (line_.size() <= longest_) {
    input_.getline(piece.data(), piece.size());
    if (input_.bad()) return Error("it can't be read");
    const bool ended = input_.good();
    line_.append(piece.data(), input_.gcount() - (ended ? 1 : 0));
    if (ended || input_.eof()) return ended || !line_.empty();
    input_.clear();
  }
  return Error("it is too long for any key and value within the limits");
}

absl::StatusOr<KeyValue> JsonLinesReader::Parse(const std::string& line) {
  if (line.find('\0') != std::string::npos || !utf8::is_valid(line.begin(), line.end())) {
    return absl::InvalidArgumentError(
        "it is not UTF-8 text; save the file as UTF-8, and give other bytes in base64");
  }
  Json object;
  try {
    object = Json::parse(line);
  } catch (const Json::parse_error& error) {
    if (line.find("}\r{") != std::string::npos) {
      return absl::InvalidArgumentError(
          "its lines end in a bare CR; save the file with LF or CRLF");
    }
    return absl::InvalidArgumentError(
        fmt::format(R"(invalid JSON at byte {}; each line must be one whole object, such as )"
                    R"({{"key":"a","value":"b"}})",
                    error.byte));
  } catch (const Json::out_of_range&) {
    return absl::InvalidArgumentError("it has a number that is out of range");
  }
  if (!object.is_object()) {
    return absl::InvalidArgumentError(
        fmt::format("it must be one object, not {}", object.type_name()));
  }
  const absl::StatusOr<std::optional<int64_t>> deadline = DeadlineIn(object);
  if (!deadline.ok()) return deadline.status();
  absl::StatusOr<std::string> key = TakeBytes(object, "key");
  if (!key.ok()) return key.status();
  absl::StatusOr<std::string> value = TakeBytes(object, "value");
  if (!value.ok()) return value.status();
  if (absl::Status status = CheckSizes(*key, *value); !status.ok()) return status;
  return KeyValue{std::move(*key), std::move(*value), *deadline};
}

}  // namespace chord
