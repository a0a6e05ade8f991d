chord_library(chord_json_lines SOURCES json_lines.cc DEPS chord_json)
target_include_directories(chord_json_lines SYSTEM PRIVATE ${UTF8CPP_INCLUDE_DIR})

chord_program(chord
  SOURCES authority.cc bench_command.cc bulk_commands.cc certs_command.cc key_commands.cc
          local_command.cc main.cc placement_commands.cc plan_command.cc ring_commands.cc
  DEPS chord_bench chord_plan chord_client chord_file chord_flags chord_json_lines chord_process
       absl::random_random)
