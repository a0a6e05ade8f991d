#include "tools/chaos/load.h"

#include <ranges>

#include "node/rpc/channel.h"
#include "tools/chaos/redis_caller.h"

namespace chord::chaos {
namespace {

using std::chrono::milliseconds;

constexpr milliseconds kRequestTimeout{2000};
constexpr milliseconds kLongestThink{10};
constexpr double kShareOfBatches = 0.15;
constexpr uint64_t kLargestBatch = 6;

}  // namespace

Load::Load(const LoadOptions& options) : options_(options) {
  // One client goes straight to leaders, and the others each prefer one node, which forwards.
  ClientOptions client{.nodes = options.addresses, .timeout = kRequestTimeout};
  for (size_t i = 0; i < 3; ++i) {
    clients_.push_back(*Client::Create(client));
    std::ranges::rotate(client.nodes, client.nodes.begin() + 1);
    client.cache_ring = false;
  }
  Random random(options.seed);
  for (size_t i = 0; i < Logbook::kWatchedKeys; ++i)
    watchers_.emplace_back(std::bind_front(&Load::Watch, this), i);
  requesters_.emplace_back(std::bind_front(&Load::Scan, this), Random(random.Next()));
  for (int i = 0; std::cmp_less(i, options.clients); ++i)
    requesters_.emplace_back(std::bind_front(&Load::Request, this), i, Random(random.Next()));
}

int64_t Load::Now() const { return (MonotonicNow() - options_.origin).count(); }

void Load::Request(const std::stop_token& stop, int number, Random random) {
  // Of every three, the second speaks the Redis protocol, and the third's requests are forwarded.
  const auto protocol = number % 3 == 1 ? Logbook::Protocol::kRedis : Logbook::Protocol::kGrpc;
  Client& client = *clients_[number % 3 == 0 ? 0 : 1 + number / 3 % 2];
  RedisCaller redis(options_.redis_addresses, number, kRequestTimeout);
  while (!stop.stop_requested()) {
    const size_t size = random.Chance(kShareOfBatches) ? 2 + random.Below(kLargestBatch - 1) : 1;
    Logbook::Batch batch = logbook_.Plan(random, protocol, size, number, Now());
    const std::vector<OpResult> results = protocol == Logbook::Protocol::kRedis
                                              ? redis.Run(batch.ops)
                                          : size == 1 ? std::vector{client.Run(batch.ops[0])}
                                                      : client.RunBatch(batch.ops);
    logbook_.Record(std::move(batch), results, Now());
    std::this_thread::sleep_for(random.Between({}, kLongestThink));
  }
}

void Load::Scan(const std::stop_token& stop, Random random) {
  Logbook::Sweep sweep;
  std::string cursor;
  while (!stop.stop_requested()) {
    if (cursor.empty()) sweep = logbook_.StartSweep(Now());
    // Any node must take any other's cursor.
    Client& client = *clients_[random.Below(clients_.size())];
    const int64_t asked_at = Now();
    const absl::StatusOr<ScanPage> page =
        client.Scan(cursor, {.limit = uint32_t{1} << (3 + random.Below(9))});
    if (page.ok()) {
      logbook_.RecordPage(sweep, *page, asked_at, Now());
      cursor = page->next_cursor;
    } else {
      logbook_.RecordError("a scan", page.status());
    }
    std::this_thread::sleep_for(random.Between({}, 5 * kLongestThink));
  }
}

void Load::Watch(const std::stop_token& stop, size_t number) {
  const std::string key = Logbook::SharedKey(number);
  const std::unique_ptr<Watcher> watcher = clients_[number % clients_.size()]->Watch(key);
  while (!stop.stop_requested()) {
    const absl::StatusOr<KeyState> state = watcher->Next(milliseconds(200));
    state.ok() ? logbook_.RecordWatched(key, *state, Now())
               : logbook_.RecordError("a watch", state.status());
  }
}

void Load::ReadBack() {
  constexpr size_t kBatch = 1000;
  for (const auto& keys : logbook_.Keys() | std::views::chunk(kBatch)) {
    const auto ops = keys | std::views::transform(Op::Get) | std::ranges::to<std::vector>();
    const int64_t asked_at = Now();
    const std::vector<OpResult> results = clients_[0]->RunBatch(ops, std::chrono::minutes(1));
    for (const auto& [key, result] : std::views::zip(keys, results))
      logbook_.RecordLast(key, result, asked_at, Now());
    // Each further batch would wait as long, and the run has failed.
    if (std::ranges::any_of(results, absl::IsUnavailable, &OpResult::status)) return;
  }
}

Findings Load::Finish() {
  ReadBack();
  const Time deadline = MonotonicNow() + std::chrono::seconds(30);
  while (!logbook_.WatchesBehind().empty() && MonotonicNow() < deadline)
    std::this_thread::sleep_for(kLongestThink);
  watchers_.clear();
  return std::move(logbook_).Close();
}

}  // namespace chord::chaos
