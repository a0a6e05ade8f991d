chord_library(chord_core
  SOURCES applicant.cc charter.cc chord_view.cc coalescer.cc departure.cc dispatcher.cc
          forwarding.cc hot_keys.cc identity.cc key_watch.cc member.cc node.cc range_keeper.cc
          registry.cc removals.cc report.cc request_stats.cc rescue.cc ring_clock.cc scan.cc
          sessions.cc vetting.cc
  DEPS chord_routing chord_replication)
