chord_library(chord_address SOURCES address.cc DEPS chord_ring)
chord_library(chord_rpc SOURCES channel.cc dialer.cc endpoints.cc survey.cc
  DEPS chord_address chord_api_grpc chord_security absl::synchronization Threads::Threads)

if(NOT CHORD_BUILD_PROGRAMS)
  return()
endif()

chord_library(chord_flags SOURCES flags.cc DEPS chord_address CLI11::CLI11 absl::time)
chord_library(chord_json SOURCES json.cc status_json.cc DEPS chord_ring nlohmann_json::nlohmann_json)
target_include_directories(chord_json SYSTEM PRIVATE ${UTF8CPP_INCLUDE_DIR})
