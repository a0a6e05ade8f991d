chord_library(chord_process SOURCES process.cc scratch.cc DEPS chord_address)
