chord_library(chord_logbook SOURCES logbook.cc DEPS chord_checker absl::statusor)

chord_program(chord-chaos
  SOURCES chaos_ring.cc faults.cc load.cc main.cc proxy.cc redis_caller.cc report.cc run.cc
          socket_owner.cc
  DEPS chord_bulk chord_client chord_flags chord_history_formats chord_logbook chord_process)
target_include_directories(chord-chaos SYSTEM PRIVATE ${ASIO_INCLUDE_DIR})
add_dependencies(chord-chaos chordd)
