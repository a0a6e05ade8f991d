chord_program(chordd
  SOURCES admin_service.cc batch_stream.cc event_loop.cc kv_service.cc main.cc peer_links.cc
          server.cc translate.cc
  DEPS chord_core chord_disk_store chord_flags chord_rpc chord_peer_grpc chord_health_grpc spdlog::spdlog
       gRPC::grpc++_reflection)
