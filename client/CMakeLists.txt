chord_library(chord_client
  SOURCES admin.cc client.cc connection.cc engine.cc recovery.cc watch_call.cc
  DEPS chord_rpc absl::flat_hash_map Threads::Threads)
target_compile_features(chord_client PUBLIC cxx_std_23)
add_library(ChordKV::client ALIAS chord_client)
