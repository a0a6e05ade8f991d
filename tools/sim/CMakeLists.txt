chord_library(chord_sim
  SOURCES calls.cc cluster.cc convergence.cc disaster.cc durability.cc incrementers.cc invariants.cc nemesis.cc
          network.cc run.cc sim_store.cc watchers.cc workload.cc
  DEPS chord_core chord_checker)

chord_library(chord_experiments SOURCES experiments.cc router_net.cc DEPS chord_routing nlohmann_json::nlohmann_json)

chord_program(chord-sim SOURCES main.cc DEPS chord_experiments chord_sim chord_flags)
