chord_proto(chord_etcd_proto PROTOS etcd)
chord_proto(chord_etcd_grpc GRPC PROTOS etcd DEPS chord_etcd_proto)
chord_program(chord-load SOURCES load_main.cc redis_driver.cc unary_driver.cc
  DEPS chord_bench chord_etcd_grpc chord_flags nlohmann_json::nlohmann_json)
target_include_directories(chord-load SYSTEM PRIVATE ${ASIO_INCLUDE_DIR})
