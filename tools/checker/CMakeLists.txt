chord_library(chord_checker SOURCES history.cc ledger.cc linearizability.cc tally.cc
  DEPS chord_ring absl::flat_hash_map)
chord_library(chord_history_formats SOURCES formats.cc
  DEPS chord_checker nlohmann_json::nlohmann_json PkgConfig::regex)
