find_package(GTest CONFIG REQUIRED)
include(GoogleTest)

chord_proto(chord_reflection_proto ROOT ${GRPC_PROTO_DIR} PROTOS grpc/reflection/v1alpha/reflection)
chord_proto(chord_reflection_grpc GRPC ROOT ${GRPC_PROTO_DIR}
  PROTOS grpc/reflection/v1alpha/reflection DEPS chord_reflection_proto)

# chord_test(NAME LABEL label [ALONE filter] SOURCES ... DEPS ...)
# Tests that fill the cores, and demand that no node looks down, must have the machine to themselves.
function(chord_test name)
  cmake_parse_arguments(ARG "" "LABEL;ALONE" "SOURCES;DEPS" ${ARGN})
  chord_program(${name} SOURCES ${ARG_SOURCES} DEPS ${ARG_DEPS} GTest::gmock GTest::gtest_main)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  target_compile_definitions(${name} PRIVATE
    CHORD_BIN_DIR="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}"
    CHORD_SHARED_DATA_DIR="${PROJECT_SOURCE_DIR}/../shared/data")
  # Optimizing tests' own code would only slow the build.
  target_compile_options(${name} PRIVATE -O0)
  set(common DISCOVERY_MODE PRE_TEST PROPERTIES LABELS ${ARG_LABEL} TIMEOUT 600)
  gtest_discover_tests(${name} TEST_FILTER "*-${ARG_ALONE}" ${common})
  if(ARG_ALONE)
    gtest_discover_tests(${name} TEST_FILTER ${ARG_ALONE} ${common} RUN_SERIAL ON)
  endif()
endfunction()

chord_test(unit_tests LABEL unit
  SOURCES checker/checker_test.cc checker/logbook_test.cc cli/json_lines_test.cc
          ring/placement_test.cc ring/ring_test.cc rpc/address_test.cc server/busy_poll_test.cc
          storage/crash_points.cc storage/crash_test.cc storage/disk_store_test.cc
          storage/journal_test.cc storage/record_test.cc
  DEPS chord_disk_store chord_history_formats chord_json_lines chord_logbook chord_plan chord_process)

chord_test(sim_tests LABEL sim
  SOURCES core/handover_test.cc core/membership_test.cc core/outage_test.cc
          core/recovery_test.cc core/request_test.cc core/ring_clock_test.cc
          replication/scenario_test.cc replication/script.cc
          routing/directory_test.cc routing/experiments_test.cc sim/seeds_test.cc
  DEPS chord_experiments chord_sim)

chord_test(e2e_tests LABEL e2e ALONE *MakesNoNodeLookDead
  SOURCES e2e/api_test.cc e2e/chaos_test.cc e2e/chord_test.cc e2e/cli_test.cc e2e/client_test.cc
          e2e/operations_test.cc e2e/placement_test.cc e2e/refusal_test.cc
          e2e/survival_test.cc e2e/test_ring.cc
  DEPS chord_client chord_health_grpc chord_process chord_reflection_grpc
       nlohmann_json::nlohmann_json)
add_dependencies(e2e_tests chord chordd chord-chaos)

# tools/fuzz.sh links this with libFuzzer. Here it is only compiled and linted.
add_library(parser_fuzz OBJECT redis/parser_fuzz.cc)
target_link_libraries(parser_fuzz PRIVATE chord_options)

# Other people's clients. Debian's Python is the one that has their packages.
foreach(file package.json package-lock.json rounds.mjs)
  configure_file(clients/node/${file} node/${file} COPYONLY)
endforeach()
add_test(NAME clients.install COMMAND npm ci --engine-strict --no-audit --no-fund --ignore-scripts
  WORKING_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/node)
set_tests_properties(clients.install PROPERTIES FIXTURES_SETUP npm LABELS clients)
foreach(suite abuse_test.Abuse abuse_test.HotKey abuse_test.PeerPort load_test.Load
              commands_test.AgainstRedis commands_test.Expiry commands_test.OurOwn commands_test.Ordered
              commands_test.PublishedCases clients_test.ClusterOnSecondPort
              clients_test.ClusterRedirecting clients_test.Grpc clients_test.Plain
              clients_test.PlainOnSlots clients_test.Topology
              security_test.Certs security_test.Logs security_test.Redis security_test.Refusals
              security_test.Http security_test.Reloading security_test.Roles
              backup_test.Backup backup_test.Damage backup_test.Fixtures
              import_test.Files import_test.FromRedis import_test.FromRedisCluster
              http_test.Metrics http_test.Port dashboard_test.Dashboard
              repair_test.Disks repair_test.Recover repair_test.Remove upgrade_test.Upgrade
              package_test.Debian package_test.Fetched package_test.Installed settings_test.Settings)
  add_test(NAME ${suite} COMMAND /usr/bin/python3 -B -m unittest -v ${suite}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/clients)
  set_tests_properties(${suite} PROPERTIES LABELS clients TIMEOUT 600 FIXTURES_REQUIRED npm
    ENVIRONMENT CHORD_BUILD_DIR=${PROJECT_BINARY_DIR})
endforeach()
set_tests_properties(abuse_test.HotKey PROPERTIES RUN_SERIAL ON)
