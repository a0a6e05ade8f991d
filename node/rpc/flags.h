// Kinds of command-line flags that our programs share.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "CLI/CLI.hpp"
#include "chord/v1/admin.pb.h"
#include "node/ring/basics.h"

namespace chord {

inline constexpr int kUsageExitStatus = 2;

// A positive duration with a unit, such as 500ms or 2m.
CLI::Option* AddDuration(CLI::App& app, const std::string& name, Duration& duration,
                         const std::string& help, Duration longest = std::chrono::days(365));

// A,B,... where each is HOST:PORT.
CLI::Option* AddAddresses(CLI::App& app, const std::string& name,
                          std::vector<std::string>& addresses, const std::string& help);
CLI::Validator IsAddress();

CLI::Option* AddRoute(CLI::App& app, v1::Route& route);
CLI::Option* AddPartitioner(CLI::App& app, std::string& name);

// Decimal digits that fit 64 bits. CLI11 alone would read 010 as 8, and -1 as 2^64 - 1.
CLI::Validator Decimal();

// For a key or a value: any text, as it was typed.
CLI::Validator Verbatim();

// Adds --version, and parses. Returns the exit status if the program is done: after --help, or bad
// usage. `parse` stands in for ParseArguments.
std::optional<int> ParseFlags(CLI::App& app, int argc, char** argv,
                              const std::function<void(std::vector<std::string>)>& parse = {});

// `arguments` lack the program's name. Throws CLI::ParseError.
void ParseArguments(CLI::App& app, std::vector<std::string> arguments);

}  // namespace chord
