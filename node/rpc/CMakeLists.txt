chord_library(chord_rpc SOURCES address.cc channel.cc
  DEPS chord_ring chord_api_grpc absl::synchronization)
chord_library(chord_flags SOURCES flags.cc DEPS chord_rpc CLI11::CLI11 absl::time)
