#include "node/server/config_file.h"

#include <fstream>
#include <map>
#include <system_error>

#include "absl/algorithm/container.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "utf8.h"

namespace chord {
namespace {

constexpr size_t kMaxFileBytes = 1 << 20;

// These come with pasted text. In a path, they would quietly name another directory.
constexpr std::pair<const char*, const char*> kLookalikes[] = {{"\u00a0", "a no-break space"},
                                                               {"\u200b", "a zero-width space"},
                                                               {"\ufeff", "a byte-order mark"},
                                                               {"\u2018", "a curly quote"},
                                                               {"\u201c", "a curly quote"}};

template <typename... Parts>
absl::Status Invalid(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

bool IsComment(absl::string_view text) { return text.empty() || text[0] == '#' || text[0] == ';'; }

absl::StatusOr<std::string> ReadText(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  std::string text(kMaxFileBytes + 1, '\0');
  file.read(text.data(), std::ssize(text));
  if (!file.is_open() || file.bad())
    return Invalid(path, ": can't read this config file: ", std::generic_category().message(errno));
  text.resize(file.gcount());
  if (text.size() > kMaxFileBytes) return Invalid(path, ": a config file is 1 MiB at most");
  return absl::StrReplaceAll(absl::StripPrefix(text, "\ufeff"), {{"\r\n", "\n"}, {"\r", "\n"}});
}

// Without its quotes, and without the comment after it.
absl::StatusOr<absl::string_view> ParseValue(absl::string_view rest) {
  const absl::string_view text = absl::StripLeadingAsciiWhitespace(rest);
  if (absl::StartsWith(text, "\"") || absl::StartsWith(text, "'")) {
    const size_t end = text.find(text[0], 1);
    if (end == absl::string_view::npos) return Invalid("the quote is not closed");
    if (!IsComment(absl::StripLeadingAsciiWhitespace(text.substr(end + 1))))
      return Invalid("there is text after the closing quote; put the whole value in one pair");
    return text.substr(1, end - 1);
  }
  size_t end = 0;
  while (end < rest.size() && !(absl::ascii_isblank(rest[end]) && IsComment(rest.substr(end + 1))))
    ++end;
  return absl::StripAsciiWhitespace(rest.substr(0, end));
}

absl::Status CheckCharacters(absl::string_view text) {
  if (!utf8::is_valid(text.begin(), text.end()))
    return Invalid("this line is not UTF-8; save the file as UTF-8");
  for (const auto& [character, name] : kLookalikes) {
    if (absl::StrContains(text, character)) return Invalid("this line has ", name, "; retype it");
  }
  return absl::OkStatus();
}

absl::StatusOr<Setting> ParseLine(absl::string_view line) {
  if (line[0] == '[') return Invalid("a config file has no [sections]; remove this line");
  const size_t equals = line.find('=');
  const absl::string_view name = absl::StripAsciiWhitespace(line.substr(0, equals));
  if (absl::Status status = CheckCharacters(name); !status.ok()) return status;
  const auto in_name = [](char c) { return absl::ascii_isalnum(c) || c == '-' || c == '_'; };
  if (equals == absl::string_view::npos || name.empty() || !absl::c_all_of(name, in_name))
    return Invalid("expected NAME = VALUE, such as listen = 127.0.0.1:7400, or a # comment");
  const absl::StatusOr<absl::string_view> value = ParseValue(line.substr(equals + 1));
  if (!value.ok()) return value.status();
  if (absl::Status status = CheckCharacters(*value); !status.ok()) return status;
  if (value->empty()) return Invalid(name, " has no value; give one, or remove the line");
  if (absl::StartsWith(*value, "~/")) return Invalid("~ is not expanded; give the whole path");
  return Setting{FlagNamed(std::string(absl::StripPrefix(name, "--"))), std::string(*value)};
}

}  // namespace

std::string FlagNamed(const std::string& name) {
  return "--" + absl::StrReplaceAll(absl::AsciiStrToLower(name), {{"_", "-"}});
}

absl::StatusOr<std::vector<Setting>> ReadConfigFile(const std::string& path) {
  const absl::StatusOr<std::string> text = ReadText(path);
  if (!text.ok()) return text.status();
  std::vector<Setting> settings;
  std::map<std::string, int> line_of;
  int number = 0;
  for (absl::string_view line : absl::StrSplit(*text, '\n')) {
    const std::string origin = absl::StrCat(path, ":", ++number);
    if (absl::StrContains(line, '\0') || absl::StartsWith(line, "\xff\xfe"))
      return Invalid(origin, ": this is UTF-16, or not text; save the file as UTF-8");
    line = absl::StripAsciiWhitespace(line);
    if (IsComment(line)) continue;
    absl::StatusOr<Setting> setting = ParseLine(line);
    if (!setting.ok()) return Invalid(origin, ": ", setting.status().message());
    if (const auto [first, is_new] = line_of.emplace(setting->flag, number); !is_new) {
      return Invalid(origin, ": ", setting->flag.substr(2), " is already set on line ",
                     first->second, "; keep one line (a list is A,B,...)");
    }
    setting->origin = origin;
    settings.push_back(std::move(*setting));
  }
  return settings;
}

}  // namespace chord
