#include "node/storage/disk_store.h"

#include <algorithm>
#include <limits>
#include <map>

#include "node/storage/data_dir.h"

namespace chord {
namespace {

// Each write is checked against each running scan.
constexpr size_t kMaxRunningScans = 8;

constexpr std::chrono::seconds kReclaimEvery{5};
constexpr std::chrono::milliseconds kRestAfter{300};
// Of bulk work, so that requests wait about a millisecond for it.
constexpr size_t kRecordsPerTurn = 16384;
constexpr size_t kLargestJournalFile = 32 << 20;

void RunJobs(std::vector<std::function<void()>>& jobs) {
  for (std::function<void()>& job : jobs) std::exchange(job, nullptr)();
}

// Lays changes, oldest first, over a page, which stays within its limits.
void Overlay(const std::vector<Record>& changes, PageLimits limits, Page& page) {
  std::map<PositionView, const Record*> latest;
  for (const Record& change : changes) {
    if (change.position() < page.end) latest[change.position()] = &change;
  }
  if (latest.empty()) return;
  std::vector<Record> merged;
  auto old = page.records.begin();
  for (const auto& [position, change] : latest) {
    for (; old != page.records.end() && old->position() <= position; ++old) {
      if (old->position() != position) merged.push_back(std::move(*old));
    }
    if (change->kind() != Record::Kind::kAbsent) merged.push_back(*change);
  }
  std::move(old, page.records.end(), std::back_inserter(merged));
  PageBuilder builder(limits, page.end);
  for (Record& record : merged) {
    if (!builder.Add(std::move(record))) break;
  }
  page = std::move(builder.page());
}

}  // namespace

DiskStore::DiskStore(Options options)
    : options_(std::move(options)),
      journal_dir_(options_.dir / kJournalDir),
      most_dirty_bytes_(std::clamp<size_t>(options_.cache_bytes / 4, 256 << 10, 256 << 20)),
      journal_(journal_dir_),
      // The rest is for the table's block cache, and for records that only the table still holds.
      cache_(options_.cache_bytes - options_.cache_bytes / 4),
      journal_worker_([this](std::vector<JournalWrite>& writes) { WriteJournal(writes); }),
      reclaim_worker_(RunJobs),
      table_worker_(RunJobs),
      load_worker_([this](std::vector<std::vector<Position>>& batches) {
        for (const std::vector<Position>& positions : batches) LoadAll(positions);
      }) {}

DiskStore::~DiskStore() {
  if (table_) table_->StopReclaiming();
}

absl::StatusOr<std::unique_ptr<DiskStore>> DiskStore::Open(Options options) {
  std::unique_ptr<DiskStore> store(new DiskStore(std::move(options)));
  CHORD_RETURN_IF_ERROR(store->Recover());
  return store;
}

absl::Status DiskStore::Recover() {
  absl::StatusOr<File> lock = ClaimDataDir(options_.dir);
  if (!lock.ok()) return lock.status();
  lock_ = std::move(*lock);
  CHORD_RETURN_IF_ERROR(CheckDisk(options_.dir));
  std::error_code ignored;  // Starting a journal file reports it.
  std::filesystem::create_directory(journal_dir_, ignored);

  absl::StatusOr<std::unique_ptr<Table>> table =
      Table::Open(options_.dir / kTableDir, most_dirty_bytes_ / 8);
  if (!table.ok()) return table.status();
  table_ = std::move(*table);
  CHORD_RETURN_IF_ERROR(File::SyncDirectory(options_.dir));

  const Table::Mark mark = table_->mark();
  std::vector<Record> changes;
  size_t bytes = 0;
  const absl::StatusOr<Journal::End> end = Journal::Replay(
      journal_dir_, mark.first_journal, mark.lsn, [&](std::vector<Record> frame, Lsn last) {
        for (Record& record : frame)
          bytes += changes.emplace_back(std::move(record)).encoded().size();
        if (bytes < most_dirty_bytes_) return absl::OkStatus();
        bytes = 0;
        table_->Stage(std::exchange(changes, {}));
        return table_->Checkpoint({last, mark.first_journal}).status();
      });
  if (!end.ok()) return end.status();
  written_ = committed_ = synced_ = durable_ = end->lsn;
  first_journal_ = journal_file_ = end->next_file;
  CHORD_RETURN_IF_ERROR(journal_.StartFile(journal_file_));
  table_->Stage(std::move(changes));
  CHORD_RETURN_IF_ERROR(Checkpoint({written_, journal_file_}, true).status());

  constexpr size_t kAll = std::numeric_limits<size_t>::max();
  absl::StatusOr<Page> local = table_->Scan({LocalPosition(""), "\3"}, {kAll, kAll});
  if (!local.ok()) return local.status();
  local_records_ = std::move(local->records);
  opened_empty_ = written_ == 0;
  return absl::OkStatus();
}

void DiskStore::Put(Record record) {
  ++written_;
  uncommitted_.append(record.encoded());
  for (PendingScan& scan : scans_) {
    if (scan.arc.Contains(record.position())) scan.written.push_back(record);
  }
  if (!loads_.empty()) {
    const auto load = loads_.find(Position(record.position()));
    if (load != loads_.end()) load->second.written = record;
  }
  if (record.kind() == Record::Kind::kAbsent && record.position() < kLocalSpace) ++erasures_;
  cache_.Put(std::move(record), true);
}

// The longer it waits, the more overwrites never reach the table. But a restart reads the journal.
bool DiskStore::WantsCheckpoint() {
  if (checkpoint_begun_ || (resting_ && journal_bytes_ < most_dirty_bytes_ / 16)) return false;
  const auto now = std::chrono::steady_clock::now();
  if (!uncommitted_.empty()) written_at_ = now;
  resting_ = now - written_at_ > kRestAfter;
  return resting_ || staged_bytes_ + cache_.dirty_bytes() >= most_dirty_bytes_ ||
         journal_bytes_ >= 2 * most_dirty_bytes_;
}

// Time in which the process didn't run says nothing about the disk, so it counts in short steps.
void DiskStore::WatchForHang() {
  constexpr std::chrono::milliseconds kLongestStep{200};
  const auto now = std::chrono::steady_clock::now();
  const auto step =
      std::min<std::chrono::nanoseconds>(now - std::exchange(watched_at_, now), kLongestStep);
  const bool stuck = std::exchange(watched_sync_, synced_) == synced_ && synced_ < committed_;
  stuck_for_ = stuck ? stuck_for_ + step : std::chrono::nanoseconds();
  if (stuck_for_ >= options_.longest_sync)
    Succeeded(absl::ResourceExhaustedError("a write to " + journal_dir_.string() + " hangs"));
}

void DiskStore::Commit() {
  WatchForHang();
  journal_bytes_ += uncommitted_.size();
  file_bytes_ += uncommitted_.size();
  if (const bool checkpoint = WantsCheckpoint(); checkpoint || !uncommitted_.empty()) {
    JournalWrite write{.records = std::exchange(uncommitted_, {}),
                       .last = written_,
                       .then_checkpoint = checkpoint};
    uncommitted_.reserve(std::min<size_t>(write.records.size(), 256 << 10));
    if (checkpoint || file_bytes_ >= kLargestJournalFile) {
      write.then_start_file = ++journal_file_;
      file_bytes_ = 0;
    }
    if (checkpoint) {
      checkpoint_begun_ = true;
      journal_bytes_ = 0;
    }
    journal_worker_.Push(std::move(write));
  }
  // It must gain on the writes, however many a turn brings.
  if (checkpoint_due_) HandDirtyToTable(kRecordsPerTurn + 2 * (written_ - committed_));
  committed_ = written_;
  if (checkpoint_due_ && cache_.dirty_bytes() > 0) {
    options_.post([] {});  // For another turn.
  } else if (std::exchange(checkpoint_due_, false)) {
    checkpoint_begun_ = false;
    StartCheckpoint();
  }
  if (!loads_to_start_.empty()) load_worker_.Push(std::exchange(loads_to_start_, {}));
  StartScans();
  if (erasures_ != erasures_weighed_) StartReclaiming();
}

// It waits a while after an erasure, for those that follow it.
void DiskStore::StartReclaiming() {
  using SteadyTime = std::chrono::steady_clock::time_point;
  const SteadyTime now = std::chrono::steady_clock::now();
  if (reclaim_at_ == SteadyTime()) reclaim_at_ = now + kReclaimEvery;
  if (now < reclaim_at_) return;
  reclaim_at_ = SteadyTime::max();
  StartCheckpoint();
  const auto reclaim = [this, erasures = erasures_weighed_ = erasures_] {
    const absl::StatusOr<bool> reclaimed = table_->ReclaimSpace(erasures);
    if (!Succeeded(reclaimed.status())) return;
    options_.post([this, counted = *reclaimed ? erasures : 0] {
      erasures_ -= counted;
      erasures_weighed_ -= counted;
      reclaim_at_ = {};
    });
  };
  table_worker_.Push([this, reclaim] { reclaim_worker_.Push(reclaim); });
}

void DiskStore::HandDirtyToTable(size_t most) {
  const size_t before = cache_.dirty_bytes();
  if (before == 0) return;
  table_worker_.Push(
      [this, changes = cache_.TakeDirty(most)]() mutable { table_->Stage(std::move(changes)); });
  staged_bytes_ += before - cache_.dirty_bytes();
}

void DiskStore::ForgetErasures(std::vector<Record> erasures) {
  const size_t kept = erasures.size() - std::min(erasures.size(), kRecordsPerTurn / 4);
  const std::span<const Record> some = std::span(erasures).subspan(kept);
  PrefetchFor(some);
  for (const Record& erasure : some) cache_.Forget(erasure);
  erasures.resize(kept);
  if (kept > 0)
    options_.post(
        [this, rest = std::move(erasures)]() mutable { ForgetErasures(std::move(rest)); });
}

void DiskStore::StartCheckpoint() {
  HandDirtyToTable();
  const size_t bytes = std::exchange(staged_bytes_, 0);
  backlog_bytes_ += bytes;
  table_worker_.Push(
      [this, bytes, resting = resting_, mark = Table::Mark{written_, first_journal_}] {
        if (failed_) return;
        absl::StatusOr<std::vector<Record>> erased = Checkpoint(mark, resting);
        if (!Succeeded(erased.status())) return;
        options_.post([this, erasures = std::move(*erased), bytes]() mutable {
          ForgetErasures(std::move(erasures));
          backlog_bytes_ -= bytes;
          UpdateDurable();
        });
      });
}

// Holding acknowledgements back is what slows writers down to the table's pace.
void DiskStore::UpdateDurable() {
  if (backlog_bytes_ <= most_dirty_bytes_ * 3 / 2) durable_ = synced_;
}

void DiskStore::WriteJournal(std::vector<JournalWrite>& writes) {
  std::string frame;
  for (JournalWrite& write : writes) {
    if (frame.empty()) {
      frame = std::move(write.records);
    } else {
      frame.append(write.records);
    }
    if (!write.then_start_file && &write != &writes.back()) continue;
    if (failed_ || (!frame.empty() && !Succeeded(journal_.Append(frame, write.last)))) return;
    frame.clear();
    options_.post_urgently([this, lsn = write.last] {
      synced_ = lsn;
      UpdateDurable();
    });
    if (write.then_start_file && Succeeded(journal_.StartFile(*write.then_start_file))) {
      options_.post([this, file = *write.then_start_file, checkpoint = write.then_checkpoint] {
        first_journal_ = file;
        checkpoint_due_ = checkpoint_due_ || checkpoint;
      });
    }
  }
}

absl::StatusOr<std::vector<Record>> DiskStore::Checkpoint(Table::Mark mark, bool resting) {
  absl::StatusOr<std::vector<Record>> erasures = table_->Checkpoint(mark);
  if (!erasures.ok()) return erasures;
  Journal::RetireFilesBelow(journal_dir_, mark.first_journal);
  if (resting) {
    Journal::KeepOneSpare(journal_dir_);
    options_.on_rest();
  }
  return erasures;
}

bool DiskStore::Succeeded(const absl::Status& status) {
  if (!status.ok() && !failed_.exchange(true)) {
    options_.post([this, status] { options_.on_failure(status); });
  }
  return !failed_;
}

Record DiskStore::Peek(PositionView position) {
  Record record = cache_.Find(position);
  if (!record && opened_empty_ && !cache_.has_evicted()) return Record::Absent(position);
  return record;
}

void DiskStore::Load(PositionView position, std::function<void(const Record&)> done) {
  const auto [load, is_new] = loads_.try_emplace(Position(position));
  load->second.waiters.push_back(std::move(done));
  if (!is_new) return;
  load->second.written = cache_.Find(position);  // The table may lack what the cache has.
  loads_to_start_.emplace_back(position);
}

// In parts, so that large values can be used and evicted while the rest load.
void DiskStore::LoadAll(const std::vector<Position>& positions) {
  constexpr size_t kPartBytes = 4 << 20;
  for (auto position = positions.begin(); position != positions.end();) {
    std::vector<Record> records;
    for (size_t bytes = 0; position != positions.end() && bytes < kPartBytes; ++position) {
      absl::StatusOr<Record> record = table_->Get(*position);
      if (!Succeeded(record.status())) return;
      bytes += record->encoded().size();
      records.push_back(std::move(*record));
    }
    options_.post_urgently([this, records = std::move(records)] {
      for (const Record& record : records) FinishLoad(record);
    });
  }
}

void DiskStore::FinishLoad(const Record& loaded) {
  PendingLoad load = std::move(loads_.extract(Position(loaded.position())).mapped());
  // Holding the record keeps it cached, so each waiter sees what the one before it wrote.
  Record current = load.written ? load.written : loaded;
  if (!load.written) cache_.Put(loaded, false);
  for (const auto& waiter : load.waiters) {
    if (Record cached = cache_.Find(loaded.position())) current = std::move(cached);
    waiter(current);
  }
}

void DiskStore::Scan(const Arc& arc, PageLimits limits, std::function<void(Page)> done) {
  scans_to_start_.push_back({.arc = arc, .limits = limits, .done = std::move(done)});
}

void DiskStore::Summarize(const Arc& arc, std::function<void(const Summary&)> done) {
  summaries_to_start_.emplace_back([this, arc, done = std::move(done)]() mutable {
    absl::StatusOr<Summary> summary = table_->Summarize(arc);
    if (!Succeeded(summary.status())) return;
    options_.post([done = std::move(done), result = std::move(*summary)] { done(result); });
  });
}

// Only at a commit, so that the table never holds part of an atomic group.
void DiskStore::StartScans() {
  for (Job& job : std::exchange(summaries_to_start_, {})) {
    HandDirtyToTable();
    table_worker_.Push(std::move(job));
  }
  while (!scans_to_start_.empty() && scans_.size() < kMaxRunningScans) {
    HandDirtyToTable();
    const auto scan = scans_to_start_.begin();
    scans_.splice(scans_.end(), scans_to_start_, scan);
    table_worker_.Push([this, scan] {
      absl::StatusOr<Page> page = table_->Scan(scan->arc, scan->limits);
      if (!Succeeded(page.status())) return;
      options_.post([this, scan, result = std::move(*page)]() mutable {
        FinishScan(scan, std::move(result));
      });
    });
  }
}

void DiskStore::FinishScan(std::list<PendingScan>::iterator scan, Page page) {
  Overlay(scan->written, scan->limits, page);
  const std::function<void(Page)> done = std::move(scan->done);
  scans_.erase(scan);
  done(std::move(page));
}

}  // namespace chord
