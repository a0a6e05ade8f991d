#include "tools/cli/json_lines.h"

#include <simdjson.h>
#include <utf8.h>

#include <array>
#include <filesystem>
#include <iostream>
#include <sstream>

#include "absl/algorithm/container.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "fmt/core.h"
#include "node/ring/limits.h"
#include "node/storage/file.h"
#include "tools/cli/backup_file.h"

namespace chord {
namespace {

namespace ondemand = simdjson::ondemand;

constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

std::string NameOf(ondemand::json_type type) { return (std::ostringstream() << type).str(); }

// One of "key" and "value", which may come as text or in base64.
class BytesField {
 public:
  explicit BytesField(std::string_view name) : name_(name) {}

  bool IsCalled(std::string_view field) const {
    return field.starts_with(name_) &&
           (field.size() == name_.size() || field.substr(name_.size()) == "_base64");
  }

  absl::Status Read(std::string_view field, ondemand::value value) {
    if (const ondemand::json_type type = value.type(); type != ondemand::json_type::string) {
      return absl::InvalidArgumentError(
          fmt::format(R"("{}" must be a string, not {})", field, NameOf(type)));
    }
    const std::string_view text = value.get_string();
    ++count_;
    if (field == name_) {
      bytes_ = text;
    } else if (!absl::Base64Unescape({text.data(), text.size()}, &bytes_)) {
      return absl::InvalidArgumentError(fmt::format(R"("{}" is not valid base64)", field));
    }
    return absl::OkStatus();
  }

  absl::Status CheckGivenOnce() const {
    if (count_ == 1) return absl::OkStatus();
    return absl::InvalidArgumentError(
        fmt::format(R"(it needs exactly one of "{0}" and "{0}_base64")", name_));
  }

  std::string& bytes() { return bytes_; }

 private:
  const std::string_view name_;
  std::string bytes_;
  int count_ = 0;
};

// Spreadsheets and data frames write whole numbers as 1.8e12 or "1800000000000".
absl::Status ReadDeadline(ondemand::value value, std::optional<int64_t>& expires_at_ms) {
  const ondemand::json_type type = value.type();
  if (type == ondemand::json_type::null && value.is_null()) return absl::OkStatus();
  int64_t deadline = 0;
  if (type == ondemand::json_type::number) {
    const double number = value.get_double();
    if (number >= 1 && number <= kLatestDeadlineMs) deadline = static_cast<int64_t>(number);
  } else if (type == ondemand::json_type::string) {
    const std::string_view text = value.get_string();
    if (!absl::SimpleAtoi({text.data(), text.size()}, &deadline)) deadline = 0;
  }
  expires_at_ms = deadline;
  // Seconds since 1970 would read as a deadline long past, and the key would vanish unnoticed.
  constexpr int64_t kEarliestPlausible = 100'000'000'000;
  if (deadline >= kEarliestPlausible && CheckDeadline(deadline).ok()) return absl::OkStatus();
  return absl::InvalidArgumentError(
      R"("expires_at_ms" must be milliseconds since 1970, for a year from 1974 to 9999, or null)");
}

// Throws simdjson_error if it isn't JSON.
absl::StatusOr<KeyValue> ReadEntry(ondemand::document& document) {
  if (const ondemand::json_type type = document.type(); type != ondemand::json_type::object) {
    if (type != ondemand::json_type::array) throw simdjson::simdjson_error(simdjson::TAPE_ERROR);
    return absl::InvalidArgumentError(
        "it must be one object, not array; `jq -c '.[]'` gives an array's objects a line each");
  }
  BytesField key("key");
  BytesField value("value");
  std::optional<int64_t> expires_at_ms;
  for (ondemand::field field : document.get_object()) {
    const std::string_view name = field.unescaped_key();
    if (key.IsCalled(name)) {
      CHORD_RETURN_IF_ERROR(key.Read(name, field.value()));
    } else if (value.IsCalled(name)) {
      CHORD_RETURN_IF_ERROR(value.Read(name, field.value()));
    } else if (name == "expires_at_ms") {
      CHORD_RETURN_IF_ERROR(ReadDeadline(field.value(), expires_at_ms));
    }
  }
  // There is a location only if more follows the object.
  if (document.current_location().error() == simdjson::SUCCESS)
    throw simdjson::simdjson_error(simdjson::TAPE_ERROR);
  CHORD_RETURN_IF_ERROR(key.CheckGivenOnce());
  CHORD_RETURN_IF_ERROR(value.CheckGivenOnce());
  CHORD_RETURN_IF_ERROR(CheckSizes(key.bytes(), value.bytes()));
  return KeyValue{std::move(key.bytes()), std::move(value.bytes()), expires_at_ms};
}

// `at` is where the parser stopped, if it can tell.
std::string WhyUnreadable(const std::string& line, simdjson::error_code error, size_t at) {
  if (line.starts_with(kBackupSignature)) return "this is a backup; use `chord restore`";
  if (absl::StrContains(line, '\0') || !utf8::is_valid(line.begin(), line.end()))
    return "it is not UTF-8 text; save the file as UTF-8, and give other bytes in base64";
  if (absl::StrContains(line, "}\r"))
    return "its lines end in a bare CR; save the file with LF or CRLF";
  switch (error) {
    case simdjson::NUMBER_ERROR:
      return "it has a number that is malformed or out of range";
    case simdjson::UNESCAPED_CHARS:
      return R"(invalid JSON: a string has a tab or another control character; write it as \t or )"
             R"(\u0001)";
    case simdjson::STRING_ERROR:
      return R"(invalid JSON: a string has a bad escape; write a backslash as \\)";
    default:
      break;
  }
  constexpr size_t kQuotedBytes = 16;
  const std::string where = at < line.size() ? fmt::format(" near byte {}, at `{}`", at + 1,
                                                           OneLine(line.substr(at, kQuotedBytes)))
                                             : "";
  return "invalid JSON" + where +
         R"(; each line must be one whole object, such as {"key":"a","value":"b"})";
}

// Whether JSON takes it between quotes as it is.
bool NeedsNoEscapes(const std::string& bytes) {
  return absl::c_all_of(bytes,
                        [](char c) { return c >= ' ' && c <= '~' && c != '"' && c != '\\'; });
}

}  // namespace

std::string ToJsonLine(const KeyValue& entry) {
  // Redis commands can set later deadlines than an import takes.
  const std::string deadline =
      entry.expires_at_ms
          ? absl::StrCat(R"(,"expires_at_ms":)", std::min(*entry.expires_at_ms, kLatestDeadlineMs))
          : "";
  // Building an object takes several times as long.
  if (NeedsNoEscapes(entry.key) && NeedsNoEscapes(entry.value))
    return absl::StrCat(R"({"key":")", entry.key, R"(","value":")", entry.value, "\"", deadline,
                        "}");
  Json object;
  SetBytes(object, "key", entry.key);
  SetBytes(object, "value", entry.value);
  std::string line = object.dump();
  line.insert(line.size() - 1, deadline);
  return line;
}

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
  // Both keep their memory from line to line. The parser reads a little past the end.
  thread_local ondemand::parser parser;
  thread_local std::string padded;
  padded.assign(line).append(simdjson::SIMDJSON_PADDING, ' ');
  ondemand::document document;
  if (const auto error = parser.iterate(padded.data(), line.size(), padded.size()).get(document))
    return absl::InvalidArgumentError(WhyUnreadable(line, error, line.size()));
  try {
    return ReadEntry(document);
  } catch (const simdjson::simdjson_error& error) {
    const auto location = document.current_location();
    const size_t at = location.error() ? line.size() : location.value_unsafe() - padded.data();
    return absl::InvalidArgumentError(WhyUnreadable(line, error.error(), at));
  }
}

}  // namespace chord
