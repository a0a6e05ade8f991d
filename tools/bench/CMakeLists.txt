chord_library(chord_bench SOURCES bench.cc DEPS chord_client)
