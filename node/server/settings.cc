#include "node/server/settings.h"

#include <unistd.h>

#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "node/server/variables.h"

namespace chord {
namespace {

constexpr const char* kConfigFlag = "--config";

template <typename... Parts>
[[noreturn]] void Refuse(const Setting& setting, const Parts&... parts) {
  throw CLI::ValidationError(absl::StrCat(setting.origin, ": ", parts...));
}

// Kubernetes gives every container such variables for a service whose name starts with chordd.
bool DescribesService(const std::string& name, const std::string& value) {
  return absl::StrContains(name, "_SERVICE_") || absl::StrContains(name, "_PORT_") ||
         absl::StartsWith(value, "tcp://");
}

std::vector<Setting> ReadEnvironment() {
  std::vector<Setting> settings;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::pair<std::string, std::string> variable =
        absl::StrSplit(*entry, absl::MaxSplits('=', 1));
    const std::string& name = variable.first;
    // An env file with CRLF leaves the CR in the value.
    const std::string value(absl::StripAsciiWhitespace(variable.second));
    if (name.starts_with(kVariablePrefix) && !DescribesService(name, value))
      settings.push_back({FlagNamed(name.substr(kVariablePrefix.size())), value, name});
  }
  return settings;
}

std::string WithoutBlanksInList(const std::string& list, char delimiter) {
  return absl::StrJoin(absl::StrSplit(list, delimiter, absl::SkipWhitespace()),
                       std::string(1, delimiter), [](std::string* out, absl::string_view item) {
                         absl::StrAppend(out, absl::StripAsciiWhitespace(item));
                       });
}

}  // namespace

Settings::Settings(CLI::App& app) : app_(app) {
  app.add_option(kConfigFlag, config_path_, "A file with lines such as: data-dir = /srv/chord")
      ->type_name("FILE")
      ->check([](const std::string& path) { return path.empty() ? "needs a file's name" : ""; });
}

std::optional<int> Settings::Parse(int argc, char** argv) {
  return ParseFlags(app_, argc, argv, [this](std::vector<std::string> arguments) {
    // The first pass only learns what the command line has; the rest may come from elsewhere.
    try {
      ParseArguments(app_, arguments);
    } catch (const CLI::RequiredError&) {  // NOLINT(bugprone-empty-catch)
    } catch (const CLI::RequiresError&) {  // NOLINT(bugprone-empty-catch)
    }
    Gather();
    for (const auto& [flag, setting] : taken_) arguments.push_back(flag + "=" + setting.value);
    try {
      ParseArguments(app_, arguments);
    } catch (const CLI::ParseError& error) {
      throw CLI::ValidationError(WithOrigins(error.what()));
    }
  });
}

void Settings::Gather() {
  std::set<std::string> given;
  for (const CLI::Option* option : app_.parse_order()) given.insert(option->get_name());
  const std::vector<Setting> variables = ReadEnvironment();

  std::string path;
  for (const Setting& setting : variables) {
    if (setting.flag == kConfigFlag) path = setting.value;
  }
  if (given.contains(kConfigFlag)) path = app_.get_option(kConfigFlag)->results().back();
  if (!path.empty()) {
    const absl::StatusOr<std::vector<Setting>> lines = ReadConfigFile(path);
    if (!lines.ok()) throw CLI::ValidationError(std::string(lines.status().message()));
    for (const Setting& setting : *lines) {
      if (setting.flag == kConfigFlag) Refuse(setting, "a config file can't name another");
      Take(setting);
    }
  }
  for (const Setting& setting : variables) Take(setting);
  for (const std::string& flag : given) taken_.erase(flag);
}

// Even a setting that another overrides is checked, so that it is no surprise on a later day.
void Settings::Take(Setting setting) {
  CLI::Option* option = app_.get_option_no_throw(setting.flag);
  const std::string name = absl::Utf8SafeCEscape(setting.flag.substr(2));
  if (option == nullptr || option == app_.get_help_ptr() || option == app_.get_version_ptr())
    Refuse(setting, "there is no setting named '", name, "'");
  if (setting.value.empty()) {
    // A path that a script left empty by mistake must not turn protection off.
    const std::string type = option->get_type_name();
    if (type == "FILE" || type == "DIR") Refuse(setting, "needs a path; give one, or unset it");
    return;
  }
  const std::string refusal =
      absl::StrCat(name, " can't be '", absl::Utf8SafeCEscape(setting.value), "': ");

  if (option->get_expected_min() == 0) {
    bool on = false;
    if (!absl::SimpleAtob(setting.value, &on)) Refuse(setting, refusal, "needs true or false");
    taken_.erase(setting.flag);
    if (!on) return;
    setting.value = "true";
  } else {
    if (const char delimiter = option->get_delimiter(); delimiter != '\0')
      setting.value = WithoutBlanksInList(setting.value, delimiter);
    if (setting.value.empty()) Refuse(setting, refusal, "the list is empty");
    try {
      option->clear();
      option->add_result(setting.value)->run_callback();
    } catch (const CLI::ParseError& error) {
      Refuse(setting, refusal, absl::StripPrefix(error.what(), setting.flag + ": "));
    }
  }
  taken_[setting.flag] = setting;
}

std::string Settings::WithOrigins(const std::string& message) const {
  const std::set<std::string> words = absl::StrSplit(message, absl::ByAnyChar(" :;,.()"));
  std::string result = message;
  for (const auto& [flag, setting] : taken_) {
    if (words.contains(flag))
      absl::StrAppend(&result, " (", flag, " is from ", setting.origin, ")");
  }
  return result;
}

}  // namespace chord
