chord_library(chord_event_loop SOURCES event_loop.cc DEPS chord_rpc)
target_include_directories(chord_event_loop SYSTEM PRIVATE ${ASIO_INCLUDE_DIR})

add_subdirectory(http)
add_subdirectory(redis)

chord_library(chord_settings SOURCES config_file.cc settings.cc DEPS chord_flags)
target_include_directories(chord_settings SYSTEM PRIVATE ${UTF8CPP_INCLUDE_DIR})

chord_program(chordd
  SOURCES admin_service.cc batch_stream.cc grpc_security.cc heap.cc kv_service.cc lifeline.cc
          main.cc peer_links.cc redis_service.cc reloader.cc server.cc sockets.cc tls_socket.cc
          translate.cc watch_stream.cc
  DEPS chord_core chord_disk_store chord_settings chord_rpc chord_health_grpc
       chord_http chord_redis spdlog::spdlog gRPC::grpc++_reflection)
target_include_directories(chordd SYSTEM PRIVATE ${ASIO_INCLUDE_DIR})
