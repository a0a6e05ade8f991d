#include "node/core/scan.h"

namespace chord {
namespace {

constexpr size_t kPageBytes = 1 << 20;
constexpr int kMostArcsPerPage = 256;

struct RingScan {
  Page page;
  size_t bytes = 0;
  int arcs = 0;
  uint32_t limit = 0;
  Time deadline;
  Dispatcher::Callback done;
};

void ScanNextArc(Dispatcher& dispatcher, const std::shared_ptr<RingScan>& scan) {
  Request request{.kind = RequestKind::kScan,
                  .subject = Record::Absent(scan->page.end),
                  .limit = static_cast<uint32_t>(scan->limit - scan->page.records.size()),
                  .deadline = scan->deadline};
  dispatcher.Submit(std::move(request), [&dispatcher, scan](Result result) {
    if (!result.page && scan->arcs == 0) return scan->done(std::move(result));
    bool full = !result.page || ++scan->arcs == kMostArcsPerPage;
    if (result.page) {
      scan->page.end = std::move(result.page->end);
      for (Record& record : result.page->records) {
        if (scan->page.records.size() == scan->limit || scan->bytes >= kPageBytes) {
          scan->page.end = record.position();
          break;
        }
        scan->bytes += record.encoded().size();
        scan->page.records.push_back(std::move(record));
      }
    }
    full = full || scan->page.records.size() == scan->limit || scan->bytes >= kPageBytes;
    if (!full && scan->page.end < kLocalSpace) return ScanNextArc(dispatcher, scan);
    scan->done({.page = std::make_unique<Page>(std::move(scan->page))});
  });
}

}  // namespace

void ScanRing(Dispatcher& dispatcher, Position from, uint32_t limit, Time deadline,
              Dispatcher::Callback done) {
  ScanNextArc(dispatcher, std::make_shared<RingScan>(RingScan{.page = {.end = std::move(from)},
                                                              .limit = limit,
                                                              .deadline = deadline,
                                                              .done = std::move(done)}));
}

}  // namespace chord
