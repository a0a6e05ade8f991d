#pragma once

#include <cstdint>
#include <memory>

#include "node/ring/basics.h"
#include "node/storage/record.h"
#include "node/storage/store.h"

namespace chord {

// The numbers of both enums travel between nodes.
enum class RequestKind : uint8_t {
  kGet = 0,
  kPut = 1,
  kPutIfAbsent = 2,
  kPutIfRevision = 3,
  kDelete = 4,
  kScan = 5,  // One page, from the subject's position to the end of its arc at most.
};

enum class Outcome : uint8_t {
  kOk = 0,
  kNotFound = 1,
  kConditionFailed = 2,
  kUnknown = 3,  // The write may have been applied, or may yet be.
  // Nothing was applied:
  kNotLeader = 4,
  kUnavailable = 5,
  kOverloaded = 6,
};

inline constexpr size_t kScanPageBytes = 1 << 20;

struct Request {
  RequestKind kind = RequestKind::kGet;
  Record subject;      // The position and, for a put, the value.
  Stamp revision;      // For kPutIfRevision.
  uint32_t limit = 0;  // For kScan.
  Time deadline;
  uint64_t ticket = 0;  // The submitter's; it comes back with the result.

  PositionView position() const { return subject.position(); }
  bool writes() const { return kind != RequestKind::kGet && kind != RequestKind::kScan; }
};

struct Result {
  Outcome outcome = Outcome::kOk;
  uint32_t hops = 0;
  // What was read, compared with or written. Null after a scan or a failure.
  Record record;
  // A scan's live records.
  std::unique_ptr<Page> page;
};

struct Answer {
  uint64_t ticket = 0;
  Result result;
};

}  // namespace chord
