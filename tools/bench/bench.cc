#include "tools/bench/bench.h"

#include <latch>
#include <mutex>

#include "node/rpc/channel.h"

namespace chord {
namespace {

constexpr size_t kKeyDigits = 8;
constexpr size_t kValueVariants = 4096;

class Bench {
 public:
  Bench(Client& client, std::string prefix, BenchPhase phase, const BenchOptions& options)
      : client_(client),
        prefix_(std::move(prefix)),
        phase_(phase),
        options_(options),
        running_(static_cast<ptrdiff_t>(options.clients)) {
    Random random(1);
    noise_.resize(options.value_bytes + kValueVariants);
    for (char& c : noise_) c = static_cast<char>('!' + random.Below('~' - '!'));
  }

  absl::StatusOr<BenchResult> Run() {
    const Time started = MonotonicNow();
    end_ = started + options_.duration;
    for (size_t i = 0; i < options_.clients; ++i) SendNext();
    running_.wait();
    if (!failure_.ok()) return failure_;
    absl::c_sort(latencies_);
    const auto percentile_ms = [&](size_t percent) {
      const Duration latency = latencies_[(latencies_.size() - 1) * percent / 100];
      return std::chrono::duration<double, std::milli>(latency).count();
    };
    return BenchResult{.operations = issued_,
                       .seconds = std::chrono::duration<double>(MonotonicNow() - started).count(),
                       .p50_ms = percentile_ms(50),
                       .p99_ms = percentile_ms(99)};
  }

 private:
  std::string Key(uint64_t number) const {
    std::string key(prefix_.size() + kKeyDigits, '0');
    absl::c_copy(prefix_, key.begin());
    for (auto digit = key.rbegin(); number != 0; number /= 16)
      *digit++ = "0123456789abcdef"[number % 16];
    return key;
  }

  std::string_view Value(uint64_t number) const {
    return std::string_view(noise_).substr(number % kValueVariants, options_.value_bytes);
  }

  std::vector<uint64_t> NextKeys() {
    const std::lock_guard lock(mutex_);
    const bool each_once = phase_ == BenchPhase::kLoad || phase_ == BenchPhase::kClear;
    std::vector<uint64_t> numbers;
    if (!failure_.ok() || (!each_once && issued_ > 0 && MonotonicNow() >= end_)) return numbers;
    numbers.resize(each_once ? std::min(options_.batch, options_.keys - issued_) : options_.batch);
    for (uint64_t& number : numbers) {
      number = each_once ? issued_ : random_.Below(options_.keys);
      ++issued_;
    }
    return numbers;
  }

  void SendNext() {
    std::vector<uint64_t> numbers = NextKeys();
    if (numbers.empty()) return running_.count_down();
    std::vector<Op> ops;
    ops.reserve(numbers.size());
    for (const uint64_t number : numbers) {
      if (phase_ == BenchPhase::kRead) {
        ops.push_back(Op::Get(Key(number)));
      } else if (phase_ == BenchPhase::kClear) {
        ops.push_back(Op::Delete(Key(number)));
      } else {
        ops.push_back(Op::Put(Key(number), std::string(Value(number))));
      }
    }
    client_.RunBatchAsync(std::move(ops), [this, numbers = std::move(numbers),
                                           sent = MonotonicNow()](const auto& results) {
      Check(numbers, results, MonotonicNow() - sent);
      SendNext();
    });
  }

  void Check(const std::vector<uint64_t>& numbers, const std::vector<OpResult>& results,
             Duration latency) {
    const std::lock_guard lock(mutex_);
    latencies_.push_back(latency);
    for (size_t i = 0; i < results.size(); ++i) {
      const absl::Status& status = results[i].status;
      if (phase_ == BenchPhase::kClear && absl::IsNotFound(status)) continue;
      if (!status.ok() && !absl::IsNotFound(status)) {
        failure_.Update(status);
      } else if (phase_ == BenchPhase::kRead &&
                 (!status.ok() || results[i].value != Value(numbers[i]))) {
        failure_.Update(absl::DataLossError("key " + Key(numbers[i]) + " lacks the value written"));
      }
    }
  }

  Client& client_;
  const std::string prefix_;
  const BenchPhase phase_;
  const BenchOptions options_;
  std::string noise_;  // Each value is a window on it.
  std::latch running_;
  Time end_;

  std::mutex mutex_;
  Random random_{2};
  uint64_t issued_ = 0;
  std::vector<Duration> latencies_;
  absl::Status failure_;
};

}  // namespace

absl::StatusOr<BenchResult> RunBenchPhase(Client& client, const std::string& prefix,
                                          BenchPhase phase, const BenchOptions& options) {
  return Bench(client, prefix, phase, options).Run();
}

}  // namespace chord
