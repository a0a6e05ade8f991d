#include "node/core/key_watch.h"

namespace chord {

KeyWatch::KeyWatch(PositionView position, bool existed, Stamp revision)
    : seen_(existed ? Record::Kind::kValue : Record::Kind::kTombstone, position, {}, revision,
            revision),
      started_(true) {}

Request KeyWatch::Next(Time deadline) const {
  return {.kind = RequestKind::kWatch,
          .limit = started_ ? 1U : 0U,
          .subject = seen_,
          .deadline = deadline};
}

std::vector<Record> KeyWatch::Accept(const Page& changes) {
  std::vector<Record> news;
  for (Record record : changes.records) {
    if (record.kind() == Record::Kind::kAbsent) {
      if (started_ && !seen_.live()) continue;
      // The tombstone is gone. Its revision was at least this, and any later one is higher.
      const Stamp revision(started_ ? seen_.revision().raw() + 1 : 0);
      record = Record(Record::Kind::kTombstone, seen_.position(), {}, revision, revision);
    } else if (started_ &&
               (record.revision() <= seen_.revision() || (!record.live() && !seen_.live()))) {
      if (record.revision() > seen_.revision()) seen_ = record;
      continue;
    }
    started_ = true;
    seen_ = record.WithoutValue();
    news.push_back(std::move(record));
  }
  return news;
}

}  // namespace chord
