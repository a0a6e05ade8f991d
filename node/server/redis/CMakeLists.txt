chord_library(chord_redis
  SOURCES cluster_commands.cc command_table.cc connection_commands.cc glob.cc key_commands.cc
          keyspace_commands.cc parser.cc pipeline.cc reply.cc server_commands.cc session.cc
          slot_map.cc transaction.cc
  DEPS chord_core chord_address absl::flat_hash_map PkgConfig::regex)
