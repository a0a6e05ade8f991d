#pragma once

#include <atomic>
#include <chrono>
#include <deque>
#include <filesystem>
#include <functional>
#include <list>
#include <memory>
#include <optional>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "node/storage/file.h"
#include "node/storage/journal.h"
#include "node/storage/record_cache.h"
#include "node/storage/store.h"
#include "node/storage/table.h"
#include "node/storage/worker.h"

namespace chord {

// The store of a real node: a cache of hot and dirty records in front of the table, with a journal
// that makes the dirty ones durable. Four threads do all that blocks: one syncs the journal, one
// writes and scans the table, one loads cache misses, and one reclaims the space of erased records.
class DiskStore final : public Store {
 public:
  struct Options {
    std::filesystem::path dir;
    size_t cache_bytes = size_t{512} << 20;
    // A sync that takes longer than this is a failure.
    std::chrono::milliseconds longest_sync = std::chrono::seconds(30);
    // Runs a function on the thread that uses the store. It is called from any thread. What it
    // was given must not run after the store is destroyed.
    std::function<void(std::function<void()>)> post;
    // The same, for what requests are waiting for. It is called only from workers, so it may
    // lend the calling thread to the store's user.
    std::function<void(std::function<void()>)> post_urgently = post;
    // The disk failed, or holds damaged data. Nothing becomes durable after this.
    std::function<void(const absl::Status&)> on_failure;
    // On any thread: writes have stopped, and the memory that they took is free again.
    std::function<void()> on_rest = [] {};
  };

  // DataLoss means that the directory holds less than the node may have acknowledged, and
  // ResourceExhausted that the disk is full or failing.
  static absl::StatusOr<std::unique_ptr<DiskStore>> Open(Options options);

  // Waits until everything committed is durable.
  ~DiskStore() override;

  void Put(Record record) override;
  void Commit() override;
  Lsn written() const override { return written_; }
  Lsn durable() const override { return durable_; }
  Record Peek(PositionView position) override;
  void Prefetch(std::span<const PositionView> positions) override { cache_.Prefetch(positions); }
  void Load(PositionView position, std::function<void(const Record&)> done) override;
  void Scan(const Arc& arc, PageLimits limits, std::function<void(Page)> done) override;
  void Summarize(const Arc& arc, std::function<void(const Summary&)> done) override;
  const std::vector<Record>& local_records() const override { return local_records_; }

  size_t cached_bytes() const { return cache_.bytes(); }

 private:
  struct JournalWrite {
    std::string records;
    Lsn last = 0;
    std::optional<Journal::FileNumber> then_start_file;
    bool then_checkpoint = false;
  };
  struct PendingLoad {
    Record written;  // If the position was written while it loaded.
    std::vector<std::function<void(const Record&)>> waiters;
  };
  struct PendingScan {
    Arc arc;
    PageLimits limits;
    std::function<void(Page)> done;
    std::vector<Record> written;  // Since the table was asked.
  };
  using Job = std::function<void()>;

  explicit DiskStore(Options options);
  absl::Status Recover();

  // On the store's thread.
  void WatchForHang();
  bool WantsCheckpoint();
  void HandDirtyToTable(size_t most = SIZE_MAX);
  void ForgetErasures(std::vector<Record> erasures);
  void StartCheckpoint();
  void StartScans();
  void StartReclaiming();
  void FinishScan(std::list<PendingScan>::iterator scan, Page page);
  void FinishLoad(const Record& loaded);
  void UpdateDurable();

  // On the workers.
  void WriteJournal(std::vector<JournalWrite>& writes);
  void LoadAll(const std::vector<Position>& positions);
  absl::StatusOr<std::vector<Record>> Checkpoint(Table::Mark mark, bool resting);
  bool Succeeded(const absl::Status& status);

  Options options_;
  std::filesystem::path journal_dir_;
  const size_t most_dirty_bytes_;
  File lock_;
  std::unique_ptr<Table> table_;
  Journal journal_;
  RecordCache cache_;
  std::vector<Record> local_records_;
  bool opened_empty_ = false;
  std::atomic<bool> failed_ = false;

  Lsn written_ = 0;
  Lsn committed_ = 0;
  Lsn synced_ = 0;
  Lsn durable_ = 0;
  std::string uncommitted_;
  Journal::FileNumber journal_file_ = 0;
  size_t file_bytes_ = 0;
  size_t journal_bytes_ = 0;  // Since the last checkpoint began.
  std::chrono::steady_clock::time_point written_at_;
  // The newest file that exists. Once the table has made all changes so far durable, no earlier
  // one is needed.
  Journal::FileNumber first_journal_ = 0;
  bool checkpoint_begun_ = false;
  bool checkpoint_due_ = false;
  bool resting_ = true;  // Writes have stopped, and few have come since.

  std::chrono::steady_clock::time_point watched_at_;
  Lsn watched_sync_ = 0;
  std::chrono::nanoseconds stuck_for_{};

  size_t staged_bytes_ = 0;
  size_t backlog_bytes_ = 0;  // In checkpoints that have yet to finish.

  uint64_t erasures_ = 0;  // Since space was last reclaimed.
  uint64_t erasures_weighed_ = 0;
  std::chrono::steady_clock::time_point reclaim_at_;

  absl::flat_hash_map<Position, PendingLoad> loads_;
  std::vector<Position> loads_to_start_;
  std::list<PendingScan> scans_;
  std::list<PendingScan> scans_to_start_;
  std::vector<Job> summaries_to_start_;

  // Last, so that they stop before what they use is destroyed.
  Worker<JournalWrite> journal_worker_;
  Worker<Job> reclaim_worker_;
  Worker<Job> table_worker_;
  Worker<std::vector<Position>> load_worker_;
};

}  // namespace chord
