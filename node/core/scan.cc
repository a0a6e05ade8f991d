#include "node/core/scan.h"

namespace chord {
namespace {

constexpr int kMostArcsPerPage = 256;

struct RingScan {
  PageBuilder builder;
  uint32_t limit = 0;
  Time deadline;
  Dispatcher::Callback done;
  int arcs = 0;
};

void ScanNextArc(Dispatcher& dispatcher, const std::shared_ptr<RingScan>& scan) {
  const Page& so_far = scan->builder.page();
  Request request{.kind = RequestKind::kScan,
                  .subject = Record::Absent(so_far.end),
                  .limit = static_cast<uint32_t>(scan->limit - so_far.records.size()),
                  .deadline = scan->deadline};
  dispatcher.Submit(std::move(request), [&dispatcher, scan](Result result) {
    if (!result.page && scan->arcs == 0) return scan->done(std::move(result));
    Page& page = scan->builder.page();
    if (result.page) {
      page.end = std::move(result.page->end);
      for (Record& record : result.page->records) {
        if (!scan->builder.Add(std::move(record))) break;
      }
      if (++scan->arcs < kMostArcsPerPage && !scan->builder.full() && page.end < kLocalSpace) {
        return ScanNextArc(dispatcher, scan);
      }
    }
    scan->done({.page = std::make_unique<Page>(std::move(page))});
  });
}

}  // namespace

void ScanRing(Dispatcher& dispatcher, Position from, uint32_t limit, Time deadline,
              Dispatcher::Callback done) {
  PageBuilder builder({limit, kScanPageBytes}, std::move(from));
  ScanNextArc(dispatcher, std::make_shared<RingScan>(
                              RingScan{std::move(builder), limit, deadline, std::move(done)}));
}

}  // namespace chord
