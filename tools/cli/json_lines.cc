#include "tools/cli/json_lines.h"

#include <utf8.h>

#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "fmt/core.h"
#include "node/ring/limits.h"

namespace chord {
namespace {

// JSON may spend six bytes on one.
constexpr size_t kMaxLineBytes = 6 * (kMaxKeyBytes + kMaxValueBytes) + 1024;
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

}  // namespace

void SetBytes(Json& object, const std::string& name, const std::string& bytes) {
  if (utf8::is_valid(bytes.begin(), bytes.end())) {
    object[name] = bytes;
  } else {
    object[name + "_base64"] = absl::Base64Escape(bytes);
  }
}

absl::StatusOr<std::optional<KeyValue>> JsonLinesReader::Next() {
  absl::Status failure;
  while (failure.ok()) {
    const absl::StatusOr<bool> more = ReadLine();
    failure = more.status();
    if (!more.ok()) break;
    if (!*more) return std::nullopt;
    if (line_.starts_with(kByteOrderMark)) line_.erase(0, kByteOrderMark.size());
    if (absl::StripAsciiWhitespace(line_).empty()) continue;
    absl::StatusOr<KeyValue> entry = ParseLine();
    if (entry.ok()) return std::move(*entry);
    failure = entry.status();
  }
  return absl::InvalidArgumentError(
      fmt::format("line {}: {}", line_number_, std::string(failure.message())));
}

// In pieces, so that a file without line ends is refused before it fills the memory.
absl::StatusOr<bool> JsonLinesReader::ReadLine() {
  ++line_number_;
  line_.clear();
  std::array<char, 4096> piece;
  while (line_.size() <= kMaxLineBytes) {
    input_.getline(piece.data(), piece.size());
    if (input_.bad()) return absl::InvalidArgumentError("it can't be read");
    const bool ended = input_.good();
    line_.append(piece.data(), input_.gcount() - (ended ? 1 : 0));
    if (ended || input_.eof()) return ended || !line_.empty();
    input_.clear();
  }
  return absl::InvalidArgumentError("it is too long for any key and value within the limits");
}

absl::StatusOr<KeyValue> JsonLinesReader::ParseLine() const {
  if (line_.find('\0') != std::string::npos || !utf8::is_valid(line_.begin(), line_.end())) {
    return absl::InvalidArgumentError(
        "it is not UTF-8 text; save the file as UTF-8, and give other bytes in base64");
  }
  Json object;
  try {
    object = Json::parse(line_);
  } catch (const Json::parse_error& error) {
    if (line_.find("}\r{") != std::string::npos) {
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
  if (const auto expiry = object.find("expires_at_ms");
      expiry != object.end() && !expiry->is_null()) {
    return absl::InvalidArgumentError(
        R"(it has "expires_at_ms", but keys can't expire in this version)");
  }
  absl::StatusOr<std::string> key = TakeBytes(object, "key");
  if (!key.ok()) return key.status();
  absl::StatusOr<std::string> value = TakeBytes(object, "value");
  if (!value.ok()) return value.status();
  if (absl::Status status = CheckSizes(*key, *value); !status.ok()) return status;
  return KeyValue{std::move(*key), std::move(*value)};
}

}  // namespace chord
