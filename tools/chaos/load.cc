#include "tools/chaos/load.h"

#include "fmt/core.h"
#include "node/rpc/channel.h"

namespace chord::chaos {
namespace {

using std::chrono::milliseconds;

constexpr uint64_t kSharedKeys = 48;
constexpr double kShareWrittenOnce = 0.1;
constexpr milliseconds kLongestThink{10};

std::string SharedKey(uint64_t number) { return fmt::format("shared-{}", number); }
std::string OnceKey(uint64_t number) { return fmt::format("once-{}", number); }

Op OpOf(const Ledger::Plan& plan) {
  const HistoryOp& op = plan.op;
  switch (op.kind) {
    case HistoryOp::Kind::kWrite:
      return Op::Put(op.key, *op.value);
    case HistoryOp::Kind::kSwap:
      return op.expected ? Op::Put(op.key, *op.value).IfRevision(plan.if_revision)
                         : Op::Put(op.key, *op.value).IfAbsent();
    case HistoryOp::Kind::kDelete:
      return Op::Delete(op.key);
    default:
      return Op::Get(op.key);
  }
}

}  // namespace

Load::Load(const std::vector<std::string>& addresses, size_t clients, uint64_t seed, Time origin)
    : origin_(origin) {
  // One client goes straight to leaders, and the others each prefer one node, which forwards.
  ClientOptions options{.nodes = addresses, .timeout = milliseconds(2000)};
  for (size_t i = 0; i < 3; ++i) {
    clients_.push_back(*Client::Create(options));
    std::rotate(options.nodes.begin(), options.nodes.begin() + 1, options.nodes.end());
    options.cache_ring = false;
  }
  Random random(seed);
  for (size_t i = 0; i < clients; ++i) {
    threads_.emplace_back([this, i, own_seed = random.Next()](const std::stop_token& stop) {
      Work(stop, *clients_[i % 2 == 0 ? 0 : 1 + i / 2 % 2], static_cast<int>(i), own_seed);
    });
  }
}

int64_t Load::Now() const { return (MonotonicNow() - origin_).count(); }

void Load::Work(const std::stop_token& stop, Client& client, int number, uint64_t seed) {
  Random random(seed);
  while (!stop.stop_requested()) {
    const bool once = random.Chance(kShareWrittenOnce);
    std::unique_lock lock(mutex_);
    Ledger::Plan plan =
        once ? ledger_.Write(OnceKey(keys_written_once_++), number, Now())
             : ledger_.Choose(random, {}, SharedKey(random.Below(kSharedKeys)), number, Now());
    lock.unlock();
    const OpResult result = client.Run(OpOf(plan));
    HistoryOp& op = plan.op;
    op.end = Now();
    lock.lock();
    samples_.push_back({op.end, static_cast<int32_t>(op.end - op.start), Record(op, result)});
    if (once && result.status.ok()) acknowledged_once_.insert(op.key);
    lock.unlock();
    std::this_thread::sleep_for(random.Between({}, kLongestThink));
  }
}

bool Load::Record(HistoryOp op, const OpResult& result) {
  if (absl::IsUnavailable(result.status)) return false;
  const bool unknown = absl::IsUnknown(result.status);
  if (op.kind == HistoryOp::Kind::kRead) {
    if (result.status.ok()) op.value = result.value;
  } else if (!result.status.ok()) {
    op.result = unknown ? HistoryOp::Result::kUnknown : HistoryOp::Result::kUnmet;
  }
  ledger_.Record(std::move(op), result.revision);
  return !unknown;
}

absl::Status Load::ReadBack() {
  constexpr size_t kBatch = 1000;
  const uint64_t keys = kSharedKeys + keys_written_once_;
  for (uint64_t first = 0; first < keys; first += kBatch) {
    std::vector<Op> ops;
    for (uint64_t i = first; i < std::min(keys, first + kBatch); ++i) {
      ops.push_back(Op::Get(i < kSharedKeys ? SharedKey(i) : OnceKey(i - kSharedKeys)));
    }
    const int64_t start = Now();
    const std::vector<OpResult> results = clients_[0]->RunBatch(ops, milliseconds(60000));
    for (size_t i = 0; i < ops.size(); ++i) {
      if (!Record({.key = ops[i].key, .start = start, .end = Now()}, results[i]))
        return results[i].status;
      lost_ += !results[i].status.ok() && acknowledged_once_.contains(ops[i].key) ? 1 : 0;
    }
  }
  return absl::OkStatus();
}

}  // namespace chord::chaos
