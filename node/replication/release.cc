#include "node/replication/release.h"

#include <algorithm>

namespace chord {
namespace {

void Finish(Context& context, Pending& pending) {
  if (pending.request.kind == RequestKind::kWatch) {
    pending.result.page = context.watches.Changes(pending.request, pending.result.record);
  }
  context.Reply(pending.request, std::move(pending.result));
}

bool PageOnQuorum(const Fragment& fragment, const Page& page) {
  const auto& in_flight = fragment.leader()->in_flight;
  return in_flight.empty() || absl::c_all_of(page.records, [&](const Record& record) {
           const auto key = in_flight.find(record);
           return key == in_flight.end() || fragment.OnQuorum(key->second, record.stamp());
         });
}

}  // namespace

void ReleaseKey(Context& context, Fragment& fragment, InFlightKey key) {
  Leader& leader = *fragment.leader();
  auto& waiters = key->second.waiters;
  if (!context.watches.empty()) {
    const auto on_quorum = [&](Stamp stamp) { return fragment.OnQuorum(key->second, stamp); };
    context.watches.Commit(key->first.position(), on_quorum, context.answers);
  }
  // They wait in the order of their stamps.
  auto* waiter = waiters.begin();
  for (; waiter != waiters.end() && fragment.OnQuorum(key->second, waiter->result.record.stamp());
       ++waiter) {
    if (fragment.Confirmed(context.self, waiter->round)) {
      Finish(context, *waiter);
    } else {
      leader.reads.push_back(std::move(*waiter));
    }
  }
  waiters.erase(waiters.begin(), waiter);
  if (waiters.empty() && fragment.OnQuorum(key->second, key->second.latest)) {
    leader.in_flight.erase(key);
  }
}

void ReleaseReads(Context& context, Fragment& fragment) {
  Leader& leader = *fragment.leader();
  for (Round confirmed = 0; !leader.reads.empty(); leader.reads.pop_front()) {
    Pending& read = leader.reads.front();
    if (read.round > confirmed && !fragment.Confirmed(context.self, read.round)) break;
    confirmed = std::max(confirmed, read.round);
    Finish(context, read);
  }
  std::erase_if(leader.scans, [&](PendingScan& scan) {
    if (!fragment.Confirmed(context.self, scan.round) || !PageOnQuorum(fragment, scan.page)) {
      return false;
    }
    std::vector<Record>& records = scan.page.records;
    std::erase_if(records, [](const Record& record) { return !record.live(); });
    if (scan.request.kind == RequestKind::kScanKeys) {
      for (Record& record : records) record = record.WithoutValue();
    }
    context.Reply(scan.request,
                  {.page = std::make_unique<Page>(std::move(scan.page)), .count = scan.count});
    return true;
  });
}

}  // namespace chord
