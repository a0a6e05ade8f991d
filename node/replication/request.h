#pragma once

#include <cstdint>
#include <memory>

#include "node/replication/update.h"
#include "node/ring/basics.h"
#include "node/storage/record.h"
#include "node/storage/store.h"

namespace chord {

// The numbers travel between nodes.
enum class RequestKind : uint8_t {
  kGet = 0,
  kGetStale = 1,  // From any voter that has the key.
  kPut = 2,       // Needs no read, unlike the same step in an update.
  kUpdate = 3,
  // The key's changes since the subject, which has the kind and revision that were last seen. It
  // waits a while for one. With a limit of 0, only the current record.
  kWatch = 4,
  // One page, from the subject's position up to its value, or to the end of the leader's arc.
  kScan = 5,
  kScanKeys = 6,  // Without values.
  kCount = 7,     // Without records.
  kClear = 8,     // Deletes the page's keys. It may be repeated.
};

inline constexpr size_t kScanPageBytes = 1 << 20;
inline constexpr std::chrono::seconds kLongestWatchWait{2};

struct Request {
  // The cheapest request that does this one step.
  static Request Of(Step step);
  static Request Of(PositionView position, Update update);

  RequestKind kind = RequestKind::kGet;
  bool waited = false;  // A watch that must now be answered.
  uint32_t limit = 0;   // Of a page's records.
  Record subject;       // The position and, for a put, the value.
  int64_t ttl_ms = 0;   // For a put; 0 for none.
  std::shared_ptr<const Update> update;
  Time deadline;
  uint64_t ticket = 0;  // The submitter's; it comes back with the result.

  PositionView position() const { return subject.position(); }
  bool spans_keys() const { return kind >= RequestKind::kScan; }
  PositionView end() const { return subject.value(); }
  // Whether running it twice could do harm.
  bool writes() const {
    return kind == RequestKind::kPut ||
           (update && absl::c_any_of(update->steps, [](const Step& s) { return s.writes(); }));
  }
  bool has_ttl() const {
    return ttl_ms != 0 || (update && absl::c_any_of(update->steps, [](const Step& s) {
                             return s.expiry == Step::Expiry::kAfter;
                           }));
  }
  size_t bytes() const;
};

struct Result {
  Outcome outcome = Outcome::kOk;
  uint32_t hops = 0;
  // The key afterwards; null after a scan or a failure. Only a get can count on its value.
  Record record;
  // A scan's live records, or a watch's changes.
  std::unique_ptr<Page> page;
  uint64_t count = 0;
  // For an update: one for each step that ran, and what a Guard needs.
  std::vector<StepResult> steps;
  Stamp as_of;

  static Result OfGet(Record record) {
    return {.outcome = record.live() ? Outcome::kOk : Outcome::kNotFound,
            .record = std::move(record)};
  }

  // For a request that was made of one step.
  StepResult OnlyStep() const;
  Outcome only_outcome() const { return steps.empty() ? outcome : steps.front().outcome; }
  // 0 if the key doesn't exist.
  Stamp revision() const { return record && record.live() ? record.revision() : Stamp(); }
};

struct Answer {
  uint64_t ticket = 0;
  Result result;
};

}  // namespace chord
