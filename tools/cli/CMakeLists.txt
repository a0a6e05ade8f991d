chord_library(chord_json_lines SOURCES json_lines.cc DEPS chord_json)
target_link_libraries(chord_json_lines PRIVATE simdjson::simdjson)
target_include_directories(chord_json_lines SYSTEM PRIVATE ${UTF8CPP_INCLUDE_DIR})

chord_library(chord_bulk
  SOURCES atomic_file.cc backup_commands.cc backup_file.cc bulk_commands.cc bulk_writer.cc
          redis_connection.cc redis_import.cc redis_reader.cc redis_survey.cc
  DEPS chord_client chord_json_lines absl::time PkgConfig::hiredis PkgConfig::regex)

chord_program(chord
  SOURCES authority.cc bench_command.cc certs_command.cc key_commands.cc local_command.cc main.cc
          placement_commands.cc plan_command.cc repair_commands.cc ring_commands.cc
  DEPS chord_bench chord_bulk chord_plan chord_client chord_file chord_flags chord_json_lines
       chord_process absl::random_random)
