chord_program(chord-chaos
  SOURCES chaos_ring.cc faults.cc load.cc main.cc proxy.cc report.cc run.cc socket_owner.cc
  DEPS chord_client chord_flags chord_history_formats chord_process)
target_include_directories(chord-chaos SYSTEM PRIVATE ${ASIO_INCLUDE_DIR})
add_dependencies(chord-chaos chordd)
