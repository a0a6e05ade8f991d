chord_library(chord_replication
  SOURCES checks.cc cleanup.cc context.cc elections.cc feed.cc fragment.cc operations.cc outbox.cc
          reaper.cc release.cc replica.cc replicator.cc request.cc steering.cc sync.cc update.cc
          view.cc watches.cc
  DEPS chord_store chord_peer_proto)
