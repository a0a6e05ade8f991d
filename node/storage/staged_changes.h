#pragma once

#include <span>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "node/storage/record.h"

namespace chord {

// The changes since the last checkpoint, in order of position, so that scans can see them. They are
// kept as a few sorted runs of shared records, which costs a small part of what copying them into
// RocksDB's write buffer would.
class StagedChanges {
 public:
  struct Change {
    uint64_t head;  // Spares comparisons from reaching for the record.
    Record record;
  };
  // Sorted, with one change for each position.
  using Run = std::vector<Change>;

  // Gives the latest change of each position, in order. Nothing may be added meanwhile.
  class Cursor {
   public:
    Cursor(const StagedChanges& staged, const Arc& arc);
    // Null at the end.
    const Record* record() const { return least_ == nullptr ? nullptr : &least_->record; }
    void Next();

   private:
    void FindLeast();

    absl::InlinedVector<std::span<const Change>, 8> rests_;
    const Change* least_ = nullptr;
  };

  // Of changes that come oldest first.
  static Run Sort(std::vector<Record> changes);

  void Add(Run newest);
  Run TakeAll();

 private:
  void MergeLastTwo();

  std::vector<Run> runs_;  // Oldest first, each at least twice as long as the next.
};

}  // namespace chord
