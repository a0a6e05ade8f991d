chord_library(chord_address SOURCES address.cc DEPS chord_ring)
chord_library(chord_rpc SOURCES channel.cc DEPS chord_address chord_api_grpc absl::synchronization)
chord_library(chord_flags SOURCES flags.cc DEPS chord_address CLI11::CLI11 absl::time)
