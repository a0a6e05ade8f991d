# Free of gRPC, so that the simulator judges a ring as `chord status` does.
chord_library(chord_ring_status SOURCES ring_map.cc ring_status.cc DEPS chord_ring)

chord_library(chord_client
  SOURCES admin.cc client.cc connection.cc endpoints.cc engine.cc watch_call.cc
  DEPS chord_ring_status chord_rpc absl::flat_hash_map Threads::Threads)
add_library(ChordKV::client ALIAS chord_client)
