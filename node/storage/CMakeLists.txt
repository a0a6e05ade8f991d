# The interface alone, for the pure layers.
chord_library(chord_store SOURCES record.cc DEPS chord_ring)

chord_library(chord_file SOURCES file.cc DEPS chord_ring)

chord_library(chord_disk_store
  SOURCES data_dir.cc disk_store.cc journal.cc record_cache.cc staged_changes.cc table.cc
  DEPS chord_file chord_store RocksDB::rocksdb-shared absl::flat_hash_map absl::random_random
       Threads::Threads)
