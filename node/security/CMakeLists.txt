chord_library(chord_security
  SOURCES certificate.cc credentials.cc password.cc reloaded.cc tls_session.cc
  DEPS chord_ring absl::time OpenSSL::SSL)
