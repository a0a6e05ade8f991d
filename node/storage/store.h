#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "node/ring/position.h"
#include "node/storage/record.h"

namespace chord {

// Counts the changes to a store, across restarts.
using Lsn = uint64_t;

// A page ends once it has reached either limit, so it always has room for one record.
struct PageLimits {
  size_t records = 0;
  size_t bytes = 0;
};

// All records from the start of the arc that was asked for up to `end`, in order.
struct Page {
  std::vector<Record> records;
  Position end;
};

// Fills a page from records that come in order.
class PageBuilder {
 public:
  PageBuilder(PageLimits limits, Position end) : limits_(limits), page_{.end = std::move(end)} {}

  bool full() const { return page_.records.size() >= limits_.records || bytes_ >= limits_.bytes; }
  Page& page() { return page_; }

  // Returns false if the page is full, and then ends it before this record.
  bool Add(Record record) {
    if (full()) {
      page_.end = record.position();
      return false;
    }
    bytes_ += record.encoded().size();
    page_.records.push_back(std::move(record));
    return true;
  }

 private:
  PageLimits limits_;
  Page page_;
  size_t bytes_ = 0;
};

// Of the records from the start of the arc that was asked for up to `end`.
struct Summary {
  uint64_t live = 0;
  uint64_t tombstones = 0;
  uint64_t digest = 0;  // The sum of their digests, so that adjacent summaries add up.
  UnixMs first_expiry = kNever;
  Position end;

  void Add(const Record& record) {
    first_expiry = std::min(first_expiry, record.expires_at());
    ++(record.live() ? live : tombstones);
    digest += record.Digest();
  }
  void Extend(const Summary& next) {
    live += next.live;
    tombstones += next.tombstones;
    digest += next.digest;
    first_expiry = std::min(first_expiry, next.first_expiry);
    end = next.end;
  }
};

// A node's records, ordered by position. No call blocks.
//
// One thread makes all calls. Callbacks run on that thread, never from inside a call, and not at
// all once the store is destroyed. A crash keeps a prefix of the commits, durable() at least.
class Store {
 public:
  virtual ~Store() = default;

  // Visible at once; durable some time after the next Commit. An absent record erases.
  virtual void Put(Record record) = 0;

  // Ends an atomic group of changes, and starts the work that was asked for since the last call.
  virtual void Commit() = 0;

  virtual Lsn written() const = 0;
  virtual Lsn durable() const = 0;

  // The record, which may be an absent one, or a null record if it takes a Load to tell.
  virtual Record Peek(PositionView position) = 0;

  // A hint that these positions are about to be used.
  virtual void Prefetch(std::span<const PositionView> /*positions*/) {}

  template <typename Items>
  void PrefetchFor(const Items& items) {
    std::vector<PositionView> positions;
    positions.reserve(items.size());
    for (const auto& item : items) positions.push_back(item.position());
    Prefetch(positions);
  }

  // These two give what the store holds at the moment of the callback.
  virtual void Load(PositionView position, std::function<void(const Record&)> done) = 0;
  virtual void Scan(const Arc& arc, PageLimits limits, std::function<void(Page)> done) = 0;

  // Describes some moment between the call and the callback. It may stop short of the arc's end.
  virtual void Summarize(const Arc& arc, std::function<void(const Summary&)> done) = 0;

  // The records of the local keyspace, in order, as they were when the store was opened.
  virtual const std::vector<Record>& local_records() const = 0;
};

}  // namespace chord
