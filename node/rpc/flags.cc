#include "node/rpc/flags.h"

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/time/time.h"
#include "node/rpc/address.h"

namespace chord {
namespace {

// CLI11 takes a bare ++ for the end of a command. No argument can hold a NUL, so that hides it.
constexpr std::string_view kHiddenPlusPlus{"++\0", 3};

}  // namespace

CLI::Option* AddDuration(CLI::App& app, const std::string& name, Duration& duration,
                         const std::string& help, Duration longest) {
  const auto parse = [name, &duration,
                      longest = absl::FromChrono(longest)](const std::string& text) {
    absl::Duration parsed;
    if (!absl::ParseDuration(text, &parsed) || parsed < absl::Milliseconds(1) || parsed > longest) {
      throw CLI::ValidationError(name, "needs a duration from 1ms to " +
                                           absl::FormatDuration(longest) + ", such as 500ms or 2m");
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
    v1::Route_Parse(absl::AsciiStrToUpper(name), &route);
  };
  return app
      .add_option_function<std::string>(
          "--route", parse,
          "walk follows successors; fingers is the paper's algorithm; successors adds the "
          "successor list; best adds the cache")
      ->check(CLI::IsMember({"walk", "fingers", "successors", "best"}))
      ->default_str(absl::AsciiStrToLower(v1::Route_Name(route)));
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

std::optional<int> ParseFlags(CLI::App& app, int argc, char** argv) {
  app.set_version_flag("--version", app.get_name() + " " CHORD_VERSION);
  std::vector<std::string> reversed(std::reverse_iterator(argv + argc),
                                    std::reverse_iterator(argv + 1));
  absl::c_replace(reversed, std::string("++"), std::string(kHiddenPlusPlus));
  try {
    app.parse(reversed);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kUsageExitStatus;
  }
  return std::nullopt;
}

}  // namespace chord
