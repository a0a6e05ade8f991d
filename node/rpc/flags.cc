#include "node/rpc/flags.h"

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/time/time.h"
#include "node/ring/partitioner.h"
#include "node/rpc/address.h"

namespace chord {
namespace {

// CLI11 takes a bare ++ for the end of a command. No argument can hold a NUL, so that hides it.
constexpr std::string_view kHiddenPlusPlus{"++\0", 3};

// CLI11's own puts a flag's type, range, default and relations in one run of symbols.
class HelpFormatter final : public CLI::Formatter {
 public:
  std::string make_option(const CLI::Option* option, bool is_positional) const override {
    // Such as UINT:INT in [1 - 256], or TEXT:{pause,resume}.
    const std::string type = option->get_expected_min() == 0 ? "" : option->get_type_name();
    const size_t colon = type.find(':', type.starts_with("HOST:") ? 5 : 0);
    std::string name = make_option_name(option, is_positional);
    if (!is_positional && !type.empty()) {
      name += " " + absl::StrReplaceAll(type.substr(0, colon),
                                        {{"UINT", "N"}, {"INT", "N"}, {"FLOAT", "NUMBER"}});
      if (option->get_delimiter() != '\0' && !name.ends_with("...")) name += ",...";
    }

    std::vector<std::string> notes;
    if (option->get_required()) notes.emplace_back("required");
    if (colon != std::string::npos) notes.push_back(InWords(type.substr(colon + 1)));
    if (!type.empty() && !option->get_default_str().empty())
      notes.push_back("default: " + option->get_default_str());
    if (!option->get_envname().empty()) notes.push_back("or set " + option->get_envname());
    if (!option->get_needs().empty()) notes.push_back("needs " + Names(option->get_needs()));
    if (!option->get_excludes().empty())
      notes.push_back("not with " + Names(option->get_excludes()));
    std::string text = option->get_description();
    if (!notes.empty()) text += " (" + absl::StrJoin(notes, "; ") + ")";
    return Row(name, absl::StrReplaceAll(text, {{") (", "; "}}));
  }

  std::string make_subcommand(const CLI::App* command) const override {
    return Row(command->get_name(), command->get_description());
  }

  // A command's page also has the program's flags, which it takes as well.
  std::string make_help(const CLI::App* app, std::string name,
                        CLI::AppFormatMode mode) const override {
    std::string page = make_description(app) + make_usage(app, name) + make_positionals(app) +
                       make_groups(app, mode) + make_subcommands(app, mode);
    if (const CLI::App* program = app->get_parent(); program && app->get_fallthrough()) {
      page += make_group("Options of every command", false,
                         program->get_options([program](const CLI::Option* option) {
                           return option != program->get_help_ptr() &&
                                  option != program->get_version_ptr();
                         }));
    }
    if (app->get_require_subcommand_min() > 0)
      page += "\n`" + name + " SUBCOMMAND --help` lists what each takes.\n";
    return app->get_footer().empty() ? page : page + "\n" + app->get_footer() + "\n";
  }

 private:
  static std::string InWords(const std::string& rule) {
    const size_t range = rule.find('[');
    return absl::StrReplaceAll(range == std::string::npos ? rule : rule.substr(range),
                               {{" - 4294967295", " or more"},
                                {" - 18446744073709551615", " or more"},
                                {"[", ""},
                                {"]", ""},
                                {" - ", " to "},
                                {"{", "one of "},
                                {"}", ""},
                                {",", ", "}});
  }

  static std::string Names(const std::set<CLI::Option*>& options) {
    std::set<std::string> names;
    for (const CLI::Option* option : options) names.insert(option->get_name());
    return absl::StrJoin(names, ", ");
  }

  static std::string Row(const std::string& name, const std::string& text) {
    constexpr size_t kIndent = 30;
    constexpr size_t kWidth = 80;
    std::string done;
    std::string line = "  " + name;
    if (line.size() + 2 > kIndent) done = std::exchange(line, "") + "\n";
    for (const absl::string_view word : absl::StrSplit(text, ' ', absl::SkipEmpty())) {
      if (line.size() > kIndent && line.size() + 1 + word.size() > kWidth)
        done += std::exchange(line, "") + "\n";
      line.resize(std::max(line.size() + 1, kIndent), ' ');
      line.append(word.data(), word.size());
    }
    return done + line + "\n";
  }
};

std::string ExplainFailure(const CLI::App* app, const CLI::Error& error) {
  std::string cause = error.what();
  std::string command = app->get_name();
  if (const std::vector<CLI::App*> given = app->get_subcommands(); !given.empty()) {
    command += " " + given.front()->get_name();
  } else if (const std::vector<std::string> rest = app->remaining();
             app->get_require_subcommand_min() > 0 && !rest.empty()) {
    cause = "there is no subcommand or flag '" + absl::Utf8SafeCEscape(rest.front()) + "'";
  }
  return app->get_name() + ": " + cause + "; see `" + command + " --help`\n";
}

}  // namespace

CLI::Option* AddDuration(CLI::App& app, const std::string& name, Duration& duration,
                         const std::string& help, Duration longest) {
  const auto parse = [name, &duration,
                      longest = absl::FromChrono(longest)](const std::string& text) {
    absl::Duration parsed;
    if (!absl::ParseDuration(text, &parsed) || parsed < absl::Milliseconds(1) || parsed > longest) {
      throw CLI::ValidationError(name, "needs a duration from 1ms to " +
                                           absl::FormatDuration(longest) +
                                           ", such as 500ms or 2m; the units are ms, s, m and h");
    }
    duration = absl::ToChronoMicroseconds(parsed);
  };
  return app.add_option_function<std::string>(name, parse, help)
      ->type_name("DURATION")
      ->default_str(absl::FormatDuration(absl::FromChrono(duration)));
}

CLI::Option* AddAddresses(CLI::App& app, const std::string& name,
                          std::vector<std::string>& addresses, const std::string& help) {
  return app.add_option(name, addresses, help)
      ->type_name("A,B,...")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->check(IsAddress());
}

CLI::Validator IsAddress() {
  return {[](std::string& text) { return std::string(Address::Parse(text).status().message()); },
          ""};
}

CLI::Option* AddRoute(CLI::App& app, v1::Route& route) {
  const auto parse = [&route](const std::string& name) {
    CHORD_CHECK(v1::Route_Parse(absl::AsciiStrToUpper(name), &route));
  };
  return app
      .add_option_function<std::string>(
          "--route", parse,
          "walk follows successors; fingers is the paper's algorithm; successors adds the "
          "successor list; best adds the cache")
      ->check(CLI::IsMember({"walk", "fingers", "successors", "best"}))
      ->default_str(absl::AsciiStrToLower(v1::Route_Name(route)));
}

CLI::Option* AddPartitioner(CLI::App& app, std::string& name) {
  return app
      .add_option("--partitioner", name,
                  "How a new ring places keys: hash, slots, buckets:N or ordered")
      ->capture_default_str()
      ->check([](const std::string& text) {
        return std::string(Partitioner::CheckName(text).message());
      });
}

CLI::Validator Decimal() {
  return {[](std::string& text) -> std::string {
            uint64_t number = 0;
            if (!absl::SimpleAtoi(text, &number)) return "needs a whole number from 0 to 2^64 - 1";
            text = std::to_string(number);
            return "";
          },
          ""};
}

CLI::Validator Verbatim() {
  return {[](std::string& text) {
            if (text == kHiddenPlusPlus) text.pop_back();
            return std::string();
          },
          ""};
}

void ParseArguments(CLI::App& app, std::vector<std::string> arguments) {
  absl::c_reverse(arguments);
  absl::c_replace(arguments, std::string("++"), std::string(kHiddenPlusPlus));
  app.parse(arguments);
  // Newer releases of CLI11 pass over a variable whose value is bad.
  for (CLI::Option* option : app.get_options()) {
    const char* value = std::getenv(option->get_envname().c_str());
    if (option->empty() && value != nullptr && *value != '\0')
      option->add_result(value)->run_callback();
  }
}

std::optional<int> ParseFlags(CLI::App& app, int argc, char** argv,
                              const std::function<void(std::vector<std::string>)>& parse) {
  app.set_version_flag("--version", app.get_name() + " " CHORD_VERSION)
      ->description("Print the version and exit");
  const auto formatter = std::make_shared<HelpFormatter>();
  app.formatter(formatter);
  for (CLI::App* command : app.get_subcommands({})) command->formatter(formatter);
  app.failure_message(ExplainFailure);
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  try {
    parse ? parse(arguments) : ParseArguments(app, arguments);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kUsageExitStatus;
  }
  return std::nullopt;
}

}  // namespace chord
