chord_library(chord_replication
  SOURCES cleanup.cc context.cc elections.cc feed.cc fragment.cc operations.cc outbox.cc
          release.cc replica.cc replicator.cc steering.cc sync.cc view.cc
  DEPS chord_store chord_peer_proto)
