#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "node/rpc/flags.h"
#include "node/server/config_file.h"

namespace chord {

// Takes each of an app's flags from the command line, or else from a CHORDD_ variable, or else from
// the file that --config names. A flag's callback may run more than once, with the winning value
// last, and a switch must be off unless given.
class Settings {
 public:
  // Adds --config to `app`, which must outlive this.
  explicit Settings(CLI::App& app);

  // As ParseFlags.
  std::optional<int> Parse(int argc, char** argv);

  // Adds where the flags that `message` names were set, if not on the command line.
  std::string WithOrigins(const std::string& message) const;

 private:
  // These throw CLI::ParseError, as CLI11 does.
  void Gather();
  void Take(Setting setting);

  CLI::App& app_;
  std::string config_path_;
  std::map<std::string, Setting> taken_;  // By flag. A switch that is off is left out.
};

}  // namespace chord
