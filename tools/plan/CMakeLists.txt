chord_library(chord_plan SOURCES model.cc schemes.cc DEPS chord_ring)
