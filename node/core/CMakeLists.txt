chord_library(chord_core
  SOURCES applicant.cc chord_view.cc departure.cc dispatcher.cc identity.cc member.cc node.cc
          registry.cc report.cc scan.cc sessions.cc vetting.cc
  DEPS chord_routing chord_replication)
