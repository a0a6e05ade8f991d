#pragma once

#include <filesystem>
#include <memory>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/status/statusor.h"
#include "node/storage/journal.h"
#include "node/storage/staged_changes.h"
#include "node/storage/store.h"

namespace rocksdb {
class DB;
}

namespace chord {

// All of a node's records, in RocksDB, ordered by position. It has no log of its own: after a
// crash it holds what its last checkpoint did, and its mark says where the journal takes over.
//
// Calls block. Get and the compaction calls may be made from any thread, and the rest
// from one thread at a time.
class Table {
 public:
  struct Mark {
    Lsn lsn = 0;
    Journal::FileNumber first_journal = 0;
  };

  static absl::StatusOr<std::unique_ptr<Table>> Open(const std::filesystem::path& dir,
                                                     size_t memory_bytes);
  ~Table();

  const Mark& mark() const { return mark_; }

  // Scans see these changes at once, and Get after the next checkpoint; until then the table holds
  // on to the records. Of several changes to one position, the last counts.
  void Stage(std::vector<Record> changes);
  // Makes all changes durable, atomically. Returns those that were erasures.
  absl::StatusOr<std::vector<Record>> Checkpoint(Mark mark);

  absl::StatusOr<Record> Get(PositionView position) const;
  absl::StatusOr<Page> Scan(const Arc& arc, PageLimits limits) const;

  // Reads only segments that were written since they were last summarized, and a bounded number.
  absl::StatusOr<Summary> Summarize(const Arc& arc);

  // Erased records keep their space until a compaction meets them, and only more writes would
  // start one. This compacts all if that many erasures make it worthwhile, and says whether it did.
  absl::StatusOr<bool> ReclaimSpace(uint64_t erasures);
  // Makes ReclaimSpace return at once, from now on.
  void StopReclaiming();

 private:
  explicit Table(std::unique_ptr<rocksdb::DB> db);

  void ForgetSegmentAt(PositionView position);

  std::unique_ptr<rocksdb::DB> db_;
  Mark mark_;
  StagedChanges staged_;
  absl::btree_map<Position, Summary, std::less<>> segments_;  // Disjoint; by first position.
};

}  // namespace chord
