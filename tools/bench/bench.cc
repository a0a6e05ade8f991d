#include "tools/bench/bench.h"

#include <cmath>
#include <mutex>
#include <optional>

#include "absl/algorithm/container.h"
#include "node/rpc/channel.h"

namespace chord {
namespace {

using Kind = Access::Kind;

class Bench {
 public:
  Bench(Driver& driver, BenchPhase phase, const BenchOptions& options)
      : driver_(driver),
        phase_(phase),
        options_(options),
        clients_(options.clients),
        groups_(driver.groups()),
        running_(static_cast<ptrdiff_t>(options.clients)) {
    for (uint64_t key = options.keys; groups_.size() > 1 && key-- > 0;)
      groups_[driver.GroupOf(key)].push_back(key);
    if (groups_.size() == 1) groups_.clear();
  }

  absl::StatusOr<BenchResult> Run() {
    const Time started = MonotonicNow();
    end_ = started + options_.duration;
    for (size_t i = 0; i < clients_.size(); ++i) SendNext(i);
    driver_.RunUntil(running_);
    if (!failure_.ok()) return failure_;
    absl::c_sort(latencies_);
    const auto percentile_ms = [&](size_t percent) {
      const Duration latency = latencies_[(latencies_.size() - 1) * percent / 100];
      return std::chrono::duration<double, std::milli>(latency).count();
    };
    return BenchResult{.operations = issued_,
                       .failures = failures_,
                       .seconds = std::chrono::duration<double>(MonotonicNow() - started).count(),
                       .p50_ms = percentile_ms(50),
                       .p99_ms = percentile_ms(99),
                       .longest_ms = percentile_ms(100)};
  }

 private:
  struct ClientState {
    std::vector<Access> batch;
    Time sent_at;
    std::optional<uint32_t> to_write;
  };

  bool TimeIsUp() const {
    return MonotonicNow() >= end_ || (options_.stop != nullptr && *options_.stop);
  }

  Kind DrawKind() {
    switch (phase_) {
      case BenchPhase::kLoad:
      case BenchPhase::kWrite:
        return Kind::kWrite;
      case BenchPhase::kClear:
        return Kind::kDelete;
      case BenchPhase::kExpiring:
        return Kind::kWriteExpiring;
      case BenchPhase::kChurn:
        return random_.Chance(0.5) ? Kind::kDelete : Kind::kWrite;
      case BenchPhase::kYcsbA:
        return random_.Chance(0.5) ? Kind::kRead : Kind::kWrite;
      case BenchPhase::kYcsbB:
        return random_.Chance(0.95) ? Kind::kRead : Kind::kWrite;
      case BenchPhase::kYcsbE:
        return random_.Chance(0.95) ? Kind::kScan : Kind::kWrite;
      default:
        return Kind::kRead;
    }
  }

  uint32_t DrawBelow(uint64_t count) {
    if (!options_.skewed) return random_.Below(count);
    return std::min(static_cast<uint64_t>(std::pow(count + 1, random_.Fraction())), count) - 1;
  }

  void TakeEachOnce(std::vector<Access>& batch) {
    if (groups_.empty()) {
      for (uint64_t key = issued_; key < options_.keys && batch.size() < options_.batch; ++key)
        batch.push_back({DrawKind(), static_cast<uint32_t>(key)});
      return;
    }
    auto& keys =
        *absl::c_max_element(groups_, [](auto& a, auto& b) { return a.size() < b.size(); });
    for (; !keys.empty() && batch.size() < options_.batch; keys.pop_back())
      batch.push_back({DrawKind(), keys.back()});
  }

  void Draw(ClientState& client) {
    const std::vector<uint32_t>* group =
        groups_.empty()
            ? nullptr
            : &groups_[driver_.GroupOf(client.to_write.value_or(random_.Below(options_.keys)))];
    while (client.batch.size() < options_.batch) {
      if (const std::optional<uint32_t> key = std::exchange(client.to_write, {})) {
        client.batch.push_back({Kind::kWrite, *key});
        continue;
      }
      const uint32_t key =
          group != nullptr ? (*group)[DrawBelow(group->size())] : DrawBelow(options_.keys);
      client.batch.push_back({DrawKind(), key});
      if (phase_ == BenchPhase::kYcsbF && random_.Chance(0.5)) client.to_write = key;
    }
  }

  void SendNext(size_t index) {
    ClientState& client = clients_[index];
    client.batch.clear();
    {
      const std::lock_guard lock(mutex_);
      if (failure_.ok() && phase_ <= BenchPhase::kClear) {
        TakeEachOnce(client.batch);
      } else if (failure_.ok() && (issued_ == 0 || !TimeIsUp())) {
        Draw(client);
      }
      issued_ += client.batch.size();
    }
    if (client.batch.empty()) return running_.count_down();
    client.sent_at = MonotonicNow();
    Send(index);
  }

  void Send(size_t index) {
    driver_.Send(index, clients_[index].batch, [this, index](const absl::Status& status) {
      const Duration latency = MonotonicNow() - clients_[index].sent_at;
      const bool again = !status.ok() && options_.retry && !absl::IsDataLoss(status) &&
                         latency < options_.duration;
      {
        const std::lock_guard lock(mutex_);
        failures_ += status.ok() ? 0 : 1;
        if (!again) failure_.Update(status);
        if (!again) latencies_.push_back(latency);
      }
      again ? Send(index) : SendNext(index);
    });
  }

  Driver& driver_;
  const BenchPhase phase_;
  const BenchOptions options_;
  std::vector<ClientState> clients_;
  std::vector<std::vector<uint32_t>> groups_;  // Empty if all keys are of one.
  std::latch running_;
  Time end_;

  std::mutex mutex_;
  Random random_{static_cast<uint64_t>(MonotonicNow().time_since_epoch().count())};
  uint64_t issued_ = 0;
  uint64_t failures_ = 0;
  std::vector<Duration> latencies_;
  absl::Status failure_;
};

}  // namespace

absl::StatusOr<BenchResult> RunBenchPhase(Driver& driver, BenchPhase phase,
                                          const BenchOptions& options) {
  return Bench(driver, phase, options).Run();
}

}  // namespace chord
