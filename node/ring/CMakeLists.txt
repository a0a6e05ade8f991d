chord_library(chord_ring
  SOURCES balancer.cc token_model.cc basics.cc descriptor.cc limits.cc partitioner.cc ranges.cc roster.cc
          recovery.cc ring_map.cc ring_status.cc shares.cc token_table.cc tokens.cc
  DEPS chord_api_proto absl::inlined_vector absl::btree absl::flat_hash_map absl::flat_hash_set absl::function_ref
       absl::status absl::statusor absl::strings $<BUILD_INTERFACE:Boost::headers>
       fmt::fmt PkgConfig::xxhash)
