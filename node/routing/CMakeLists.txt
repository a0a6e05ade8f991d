chord_library(chord_routing
  SOURCES directory.cc liveness.cc lookups.cc router.cc stabilizer.cc
  DEPS chord_ring chord_peer_proto)
