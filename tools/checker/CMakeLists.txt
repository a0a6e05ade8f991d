chord_library(chord_checker SOURCES history.cc linearizability.cc ledger.cc
  DEPS chord_ring absl::flat_hash_map)
