chord_library(chord_bench SOURCES bench.cc driver.cc DEPS chord_client)
