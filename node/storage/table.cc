#include "node/storage/table.h"

#include <algorithm>

#include "fmt/core.h"
#include "node/storage/file.h"
#include "rocksdb/cache.h"
#include "rocksdb/db.h"
#include "rocksdb/filter_policy.h"
#include "rocksdb/sst_file_writer.h"
#include "rocksdb/table.h"
#include "rocksdb/version.h"
#include "rocksdb/write_batch.h"

namespace chord {
namespace {

constexpr std::string_view kMarkKey = "\xff";  // Above every keyspace.
constexpr PageLimits kSegmentLimits{.records = 4096, .bytes = 4 << 20};
constexpr size_t kLookAhead = 16;
constexpr int kSegmentsReadPerSummary = 16;

absl::Status Convert(const rocksdb::Status& status) {
  if (status.ok()) return absl::OkStatus();
  if (status.IsCorruption()) {
    return absl::DataLossError("the table is damaged: " + status.ToString());
  }
  // RocksDB keeps only the text of most causes.
  const bool disk = absl::c_any_of(kDiskErrors, [text = status.ToString()](int cause) {
    return text.ends_with(std::generic_category().message(cause));
  });
  return {disk || status.IsNoSpace() ? absl::StatusCode::kResourceExhausted
                                     : absl::StatusCode::kInternal,
          "the table failed: " + status.ToString()};
}

absl::StatusOr<Record> Decode(PositionView position, std::string_view body) {
  std::optional<Record> record = Record::FromBody(position, body);
  if (!record) return absl::DataLossError("the table is damaged: unreadable record");
  return std::move(*record);
}

// Failures come back from the calls that meet them. RocksDB's own log file would only add one more
// thing to fail on a full disk, which builds with assertions don't survive.
class NoLog final : public rocksdb::Logger {
 public:
  using rocksdb::Logger::Logv;
  void Logv(const char*, va_list) override {}
};

rocksdb::Options OptionsFor(size_t memory_bytes) {
  rocksdb::BlockBasedTableOptions table;
  table.block_cache = rocksdb::NewLRUCache(memory_bytes, 2);
  table.filter_policy.reset(rocksdb::NewBloomFilterPolicy(10));
  table.checksum = rocksdb::kXXH3;

  rocksdb::Options options;
  options.create_if_missing = true;
  options.table_factory.reset(rocksdb::NewBlockBasedTableFactory(table));
  options.compression = rocksdb::kNoCompression;
  options.bottommost_compression = rocksdb::kLZ4Compression;
  options.level_compaction_dynamic_level_bytes = true;
  options.level0_file_num_compaction_trigger = 8;
  options.allow_fallocate = false;
  options.max_open_files = 512;
  options.info_log = std::make_shared<NoLog>();
  options.stats_dump_period_sec = 0;
  options.stats_persist_period_sec = 0;
  return options;
}

}  // namespace

Table::Table(std::unique_ptr<rocksdb::DB> db) : db_(std::move(db)) {}
Table::~Table() = default;

absl::StatusOr<std::unique_ptr<Table>> Table::Open(const std::filesystem::path& dir,
                                                   size_t memory_bytes) {
#if ROCKSDB_MAJOR >= 11
  std::unique_ptr<rocksdb::DB> db;
#else
  rocksdb::DB* db = nullptr;
#endif
  CHORD_RETURN_IF_ERROR(Convert(rocksdb::DB::Open(OptionsFor(memory_bytes), dir.string(), &db)));
  std::unique_ptr<Table> table(new Table(std::unique_ptr<rocksdb::DB>(std::exchange(db, nullptr))));

  std::string mark;
  const rocksdb::Status status = table->db_->Get({}, kMarkKey, &mark);
  if (status.IsNotFound()) return table;
  CHORD_RETURN_IF_ERROR(Convert(status));
  if (mark.size() != sizeof(Mark)) return absl::DataLossError("the table is damaged: bad mark");
  std::memcpy(&table->mark_, mark.data(), sizeof(Mark));
  return table;
}

void Table::Stage(std::vector<Record> changes) {
  StagedChanges::Run run = StagedChanges::Sort(std::move(changes));
  auto change = run.begin();
  while (change != run.end()) {
    ForgetSegmentAt(change->record.position());
    // On to the first change that could be in another segment.
    const auto next = segments_.upper_bound(change->record.position());
    if (next == segments_.end()) break;
    change = std::partition_point(change, run.end(),
                                  [&](const auto& c) { return c.record.position() < next->first; });
  }
  staged_.Add(std::move(run));
}

// RocksDB takes a finished file several times faster than it takes writes.
absl::StatusOr<std::vector<Record>> Table::Checkpoint(Mark mark) {
  const std::string path = db_->GetName() + "/incoming";
  std::error_code ignored;
  std::filesystem::remove(path, ignored);  // After a crash, it may be a link to a live file.
  rocksdb::Options file_options = db_->GetOptions();
  file_options.bottommost_compression = rocksdb::kNoCompression;
  rocksdb::SstFileWriter writer({}, file_options, nullptr, false);
  CHORD_RETURN_IF_ERROR(Convert(writer.Open(path)));
  StagedChanges::Run changes = staged_.TakeAll();
  const auto ahead_of = [&](size_t i) -> const Record& {
    return changes[std::min(i + kLookAhead, changes.size() - 1)].record;
  };
  std::vector<Record> erasures;
  for (size_t i = 0; i < changes.size(); ++i) {
    ahead_of(i).Prefetch(192);
    const Record& record = changes[i].record;
    const bool erases = record.kind() == Record::Kind::kAbsent;
    if (erases) erasures.push_back(record);
    CHORD_RETURN_IF_ERROR(Convert(erases ? writer.Delete(record.position())
                                         : writer.Put(record.position(), record.body())));
  }
  CHORD_RETURN_IF_ERROR(
      Convert(writer.Put(kMarkKey, {reinterpret_cast<const char*>(&mark), sizeof(mark)})));
  CHORD_RETURN_IF_ERROR(Convert(writer.Finish()));
  rocksdb::IngestExternalFileOptions options;
  options.move_files = true;
  options.write_global_seqno = false;
  CHORD_RETURN_IF_ERROR(Convert(db_->IngestExternalFile({path}, options)));
  mark_ = mark;
  // Only now may the cache evict them.
  for (size_t i = 0; i < changes.size(); ++i) {
    ahead_of(i).Prefetch(1);
    changes[i].record = Record();
  }
  return erasures;
}

absl::StatusOr<Record> Table::Get(PositionView position) const {
  rocksdb::PinnableSlice body;
  const rocksdb::Status status = db_->Get({}, db_->DefaultColumnFamily(), position, &body);
  if (status.IsNotFound()) return Record::Absent(position);
  CHORD_RETURN_IF_ERROR(Convert(status));
  return Decode(position, body.ToStringView());
}

absl::StatusOr<Page> Table::Scan(const Arc& arc, PageLimits limits) const {
  const rocksdb::Slice upper_bound(arc.end);
  rocksdb::ReadOptions options;
  options.iterate_upper_bound = &upper_bound;
  options.fill_cache = false;
  const std::unique_ptr<rocksdb::Iterator> it(db_->NewIterator(options));

  PageBuilder builder(limits, arc.end);
  StagedChanges::Cursor staged(staged_, arc);
  for (it->Seek(arc.begin); it->Valid() || staged.record() != nullptr;) {
    const Record* change = staged.record();
    if (change != nullptr && (!it->Valid() || change->position() <= it->key().ToStringView())) {
      if (change->kind() != Record::Kind::kAbsent && !builder.Add(*change)) break;
      if (it->Valid() && change->position() == it->key().ToStringView()) it->Next();
      staged.Next();
      continue;
    }
    absl::StatusOr<Record> record = Decode(it->key().ToStringView(), it->value().ToStringView());
    if (!record.ok()) return record.status();
    if (!builder.Add(std::move(*record))) break;
    it->Next();
  }
  CHORD_RETURN_IF_ERROR(Convert(it->status()));
  return std::move(builder.page());
}

absl::StatusOr<Summary> Table::Summarize(const Arc& arc) {
  Summary total{.end = arc.begin};
  for (int read = 0; total.end < arc.end;) {
    auto next = segments_.lower_bound(total.end);
    if (next != segments_.end() && next->first == total.end && next->second.end <= arc.end) {
      total.Extend(next->second);
      continue;
    }
    if (++read > kSegmentsReadPerSummary) break;
    ForgetSegmentAt(total.end);
    next = segments_.lower_bound(total.end);
    const Position& end = next == segments_.end() ? arc.end : std::min(arc.end, next->first);
    const absl::StatusOr<Page> page = Scan({total.end, end}, kSegmentLimits);
    if (!page.ok()) return page.status();
    Summary segment{.end = page->end};
    for (const Record& record : page->records) segment.Add(record);
    segments_.emplace(total.end, segment);
    total.Extend(segment);
  }
  return total;
}

absl::StatusOr<bool> Table::ReclaimSpace(uint64_t erasures) {
  constexpr uint64_t kFewestBytes = 4 << 20;
  const auto property = [this](const std::string& name) {
    uint64_t value = 0;
    db_->GetIntProperty(name, &value);
    return value;
  };
  using Properties = rocksdb::DB::Properties;
  if (4 * erasures < property(Properties::kEstimateNumKeys) ||
      property(Properties::kLiveSstFilesSize) < kFewestBytes) {
    return false;
  }
  rocksdb::CompactRangeOptions options;
  options.exclusive_manual_compaction = false;
  options.bottommost_level_compaction = rocksdb::BottommostLevelCompaction::kForceOptimized;
  const rocksdb::Status status = db_->CompactRange(options, nullptr, nullptr);
  if (status.IsCorruption()) return Convert(status);
  return status.ok();  // Other failures come back from the next write, if they last.
}

void Table::StopReclaiming() { db_->DisableManualCompaction(); }

void Table::ForgetSegmentAt(PositionView position) {
  auto segment = segments_.upper_bound(position);
  if (segment == segments_.begin()) return;
  --segment;
  if (position < segment->second.end) segments_.erase(segment);
}

}  // namespace chord
