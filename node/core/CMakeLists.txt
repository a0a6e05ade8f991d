chord_library(chord_core
  SOURCES applicant.cc chord_view.cc departure.cc dispatcher.cc forwarding.cc identity.cc
          key_watch.cc member.cc node.cc registry.cc report.cc ring_clock.cc scan.cc sessions.cc vetting.cc
  DEPS chord_routing chord_replication)
