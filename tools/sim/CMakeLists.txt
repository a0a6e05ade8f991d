chord_library(chord_sim
  SOURCES cluster.cc convergence.cc invariants.cc nemesis.cc network.cc run.cc sim_store.cc
          workload.cc
  DEPS chord_core chord_checker chord_ring_status)

chord_program(chord-sim SOURCES main.cc DEPS chord_sim chord_flags nlohmann_json::nlohmann_json)
