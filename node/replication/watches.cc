#include "node/replication/watches.h"

namespace chord {
namespace {

using std::chrono::milliseconds;

constexpr size_t kMostListed = 4096;
constexpr size_t kMostListedBytes = 1 << 20;
constexpr milliseconds kExpireWatchesEvery{50};
constexpr milliseconds kForgetAfter{1000};

}  // namespace

bool Watches::Park(Request& request, Record& current, Time now, Duration longest) {
  Key& key = keys_[Position(request.position())];
  key.asked_at = now;
  if (current.kind() == Record::Kind::kAbsent && !key.changes.empty()) current = key.changes.back();
  const Record& seen = request.subject;
  const bool news =
      current.kind() == Record::Kind::kAbsent ? seen.live() : current.revision() > seen.revision();
  if (news || request.limit == 0 || request.waited) return false;
  const Time until = now + std::min(longest, (request.deadline - now) / 2);
  key.parked.emplace_back(std::move(request), until);
  return true;
}

void Watches::Note(const Record& record) {
  const auto found = keys_.find(record.position());
  if (found == keys_.end()) return;
  Key& key = found->second;
  while (key.changes.size() >= kMostListed || key.bytes > kMostListedBytes) {
    key.bytes -= key.changes.front().encoded().size();
    key.changes.pop_front();
  }
  key.changes.push_back(record);
  key.bytes += record.encoded().size();
}

void Watches::Commit(PositionView position, absl::FunctionRef<bool(Stamp)> on_quorum,
                     std::vector<Answer>& answers) {
  const auto found = keys_.find(position);
  if (found == keys_.end() || found->second.parked.empty()) return;
  Key& key = found->second;
  const auto beyond = absl::c_partition_point(key.changes, [&](const Record& record) {
    return record.stamp() <= key.committed || on_quorum(record.stamp());
  });
  if (beyond == key.changes.begin()) return;
  const Record& latest = *std::prev(beyond);
  key.committed = latest.stamp();
  std::erase_if(key.parked, [&](const auto& parked) {
    if (latest.revision() <= parked.first.subject.revision()) return false;
    answers.push_back({parked.first.ticket, {.page = Changes(parked.first, latest)}});
    return true;
  });
}

std::unique_ptr<Page> Watches::Changes(const Request& request, const Record& current) const {
  auto page = std::make_unique<Page>();
  const Record& seen = request.subject;
  if (const auto key = keys_.find(request.position()); key != keys_.end() && request.limit > 0) {
    const std::deque<Record>& changes = key->second.changes;
    auto change = absl::c_partition_point(
        changes, [&](const Record& record) { return record.revision() <= seen.revision(); });
    for (; change != changes.end() && change->stamp() < current.stamp(); ++change) {
      page->records.push_back(*change);
    }
  }
  const bool known =
      request.limit > 0 && current.live() && seen.live() && current.revision() == seen.revision();
  if (!known) page->records.push_back(current);
  return page;
}

std::vector<Request> Watches::Tick(Time now) {
  std::vector<Request> due;
  if (now < next_tick_) return due;
  next_tick_ = now + kExpireWatchesEvery;
  for (auto it = keys_.begin(); it != keys_.end();) {
    Key& key = it->second;
    if (!key.parked.empty()) key.asked_at = now;
    std::erase_if(key.parked, [&](const auto& parked) {
      if (now < parked.second) return false;
      due.push_back(parked.first);
      due.back().waited = true;
      return true;
    });
    it = now - key.asked_at > kForgetAfter ? keys_.erase(it) : std::next(it);
  }
  return due;
}

std::vector<Request> Watches::Close(const Arc& arc) {
  std::vector<Request> orphans;
  for (auto it = keys_.lower_bound(arc.begin); it != keys_.end() && it->first < arc.end;
       it = keys_.erase(it)) {
    for (auto& [request, until] : it->second.parked) orphans.push_back(std::move(request));
  }
  return orphans;
}

}  // namespace chord
