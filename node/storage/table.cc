#include "node/storage/table.h"

#include <algorithm>

#include "fmt/core.h"
#include "rocksdb/cache.h"
#include "rocksdb/db.h"
#include "rocksdb/filter_policy.h"
#include "rocksdb/sst_file_writer.h"
#include "rocksdb/table.h"
#include "rocksdb/write_batch.h"

namespace chord {
namespace {

constexpr std::string_view kMarkKey = "\xff";  // Above every keyspace.
constexpr PageLimits kSegmentLimits{.records = 4096, .bytes = 4 << 20};
constexpr size_t kFewestIngested = 50000;
constexpr size_t kLookAhead = 16;
constexpr int kSegmentsReadPerSummary = 16;

absl::Status Convert(const rocksdb::Status& status) {
  if (status.ok()) return absl::OkStatus();
  if (status.IsCorruption()) {
    return absl::DataLossError("the table is damaged: " + status.ToString());
  }
  return absl::InternalError("the table failed: " + status.ToString());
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
  table.block_cache = rocksdb::NewLRUCache(memory_bytes / 4, 2);
  table.filter_policy.reset(rocksdb::NewBloomFilterPolicy(10));
  table.checksum = rocksdb::kXXH3;

  rocksdb::Options options;
  options.create_if_missing = true;
  options.table_factory.reset(rocksdb::NewBlockBasedTableFactory(table));
  options.write_buffer_size = memory_bytes;
  options.arena_block_size = 256 << 10;
  options.compression = rocksdb::kNoCompression;
  options.bottommost_compression = rocksdb::kLZ4Compression;
  options.level_compaction_dynamic_level_bytes = true;
  options.level0_file_num_compaction_trigger = 8;
  options.allow_concurrent_memtable_write = false;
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
  rocksdb::DB* db = nullptr;
  CHORD_RETURN_IF_ERROR(Convert(rocksdb::DB::Open(OptionsFor(memory_bytes), dir.string(), &db)));
  std::unique_ptr<Table> table(new Table(std::unique_ptr<rocksdb::DB>(db)));

  std::string mark;
  const rocksdb::Status status = db->Get({}, kMarkKey, &mark);
  if (status.IsNotFound()) return table;
  CHORD_RETURN_IF_ERROR(Convert(status));
  if (mark.size() != sizeof(Mark)) return absl::DataLossError("the table is damaged: bad mark");
  std::memcpy(&table->mark_, mark.data(), sizeof(Mark));
  return table;
}

// Writes the last change to each position, in order, and then the mark. RocksDB takes sorted input
// several times faster.
template <typename Writer>
absl::Status Table::WriteSorted(const std::vector<Record>& changes, Mark mark, Writer& writer) {
  // The heads spare the sort from chasing pointers, and the index puts the last change first.
  std::vector<std::pair<uint64_t, size_t>> order;
  order.reserve(changes.size());
  for (size_t i = 0; i < changes.size(); ++i) {
    changes[std::min(i + kLookAhead, changes.size() - 1)].Prefetch(1);
    order.emplace_back(Head(changes[i].position()), i);
  }
  std::sort(order.begin(), order.end(), [&](const auto& a, const auto& b) {
    if (a.first != b.first) return a.first < b.first;
    const auto by_position = changes[a.second].position() <=> changes[b.second].position();
    return std::is_neq(by_position) ? std::is_lt(by_position) : a.second > b.second;
  });

  PositionView previous;
  for (size_t i = 0; i < order.size(); ++i) {
    changes[order[std::min(i + kLookAhead, order.size() - 1)].second].Prefetch(192);
    const Record& record = changes[order[i].second];
    if (record.position() == std::exchange(previous, record.position())) continue;
    ForgetSegmentAt(record.position());
    CHORD_RETURN_IF_ERROR(Convert(record.kind() == Record::Kind::kAbsent
                                      ? writer.Delete(record.position())
                                      : writer.Put(record.position(), record.body())));
  }
  mark_ = mark;
  return Convert(writer.Put(kMarkKey, {reinterpret_cast<const char*>(&mark), sizeof(mark)}));
}

absl::Status Table::Apply(std::vector<Record> changes, Mark mark) {
  if (changes.size() >= kFewestIngested) return ApplyDurably(std::move(changes), mark);
  rocksdb::WriteBatch batch;
  CHORD_RETURN_IF_ERROR(WriteSorted(changes, mark, batch));
  rocksdb::WriteOptions options;
  options.disableWAL = true;
  return Convert(db_->Write(options, &batch));
}

absl::Status Table::ApplyDurably(std::vector<Record> changes, Mark mark) {
  // A finished file skips the write buffer. Since it overlaps the buffer at the mark, RocksDB
  // flushes that first, which keeps the changes in order.
  const std::string path = db_->GetName() + "/incoming";
  std::error_code ignored;
  std::filesystem::remove(path, ignored);  // After a crash, it may be a link to a live file.
  rocksdb::Options file_options = db_->GetOptions();
  file_options.bottommost_compression = rocksdb::kNoCompression;
  rocksdb::SstFileWriter writer({}, file_options, nullptr, false);
  CHORD_RETURN_IF_ERROR(Convert(writer.Open(path)));
  CHORD_RETURN_IF_ERROR(WriteSorted(changes, mark, writer));
  CHORD_RETURN_IF_ERROR(Convert(writer.Finish()));
  rocksdb::IngestExternalFileOptions options;
  options.move_files = true;
  options.write_global_seqno = false;
  CHORD_RETURN_IF_ERROR(Convert(db_->IngestExternalFile({path}, options)));
  for (size_t i = 0; i < changes.size(); ++i) {
    changes[std::min(i + kLookAhead, changes.size() - 1)].Prefetch(1);
    changes[i] = Record();
  }
  return absl::OkStatus();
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
  for (it->Seek(arc.begin); it->Valid(); it->Next()) {
    absl::StatusOr<Record> record = Decode(it->key().ToStringView(), it->value().ToStringView());
    if (!record.ok()) return record.status();
    if (!builder.Add(std::move(*record))) break;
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
