chord_library(chord_process SOURCES process.cc DEPS chord_rpc)
