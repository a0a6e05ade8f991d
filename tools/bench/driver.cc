#include "tools/bench/driver.h"

#include <array>

#include "client/client.h"
#include "node/ring/basics.h"

namespace chord {
namespace {

constexpr size_t kKeyDigits = 8;
constexpr size_t kValueVariants = 4096;

class LibraryDriver final : public Driver {
 public:
  LibraryDriver(Client& client, const Dataset& data) : client_(client), data_(data) {}

  void Send(size_t /*client*/, const std::vector<Access>& batch, Done done) override {
    std::vector<Op> ops;
    ops.reserve(batch.size());
    for (const Access& access : batch) {
      if (access.kind == Access::Kind::kScan)
        return done(absl::UnimplementedError("a batch can't hold a scan"));
      ops.push_back(OpOf(access));
    }
    client_.RunBatchAsync(
        std::move(ops), [this, &batch, done = std::move(done)](
                            const std::vector<OpResult>& results) { done(Check(batch, results)); });
  }

 private:
  Op OpOf(const Access& access) const {
    if (access.kind == Access::Kind::kRead) return Op::Get(data_.Key(access.key));
    if (access.kind == Access::Kind::kDelete) return Op::Delete(data_.Key(access.key));
    Op put = Op::Put(data_.Key(access.key), std::string(data_.Value(access.key)));
    if (access.kind == Access::Kind::kWrite) return put;
    return std::move(put).ExpiringIn(std::chrono::milliseconds(Access::kTtlMs));
  }

  absl::Status Check(const std::vector<Access>& batch, const std::vector<OpResult>& results) const {
    for (size_t i = 0; i < results.size(); ++i) {
      const absl::Status& status = results[i].status;
      if (!status.ok() && !absl::IsNotFound(status)) return status;
      if (batch[i].kind == Access::Kind::kRead &&
          (!status.ok() || results[i].value != data_.Value(batch[i].key)))
        return data_.WrongValue(batch[i].key);
    }
    return absl::OkStatus();
  }

  Client& client_;
  const Dataset& data_;
};

}  // namespace

Dataset::Dataset(std::string prefix, size_t value_bytes)
    : prefix_(std::move(prefix)),
      value_bytes_(value_bytes),
      noise_(value_bytes + kValueVariants, '\0') {
  Random random(1);
  for (char& c : noise_) c = static_cast<char>('!' + random.Below('~' - '!'));
}

size_t Dataset::key_bytes() const { return prefix_.size() + kKeyDigits; }

void Dataset::AppendKey(uint32_t number, std::string& to) const {
  std::array<char, kKeyDigits> digits{};
  for (size_t i = kKeyDigits; i-- > 0; number /= 16) digits[i] = "0123456789abcdef"[number % 16];
  to.append(prefix_).append(digits.data(), digits.size());
}

std::string Dataset::Key(uint32_t number) const {
  std::string key;
  key.reserve(key_bytes());
  AppendKey(number, key);
  return key;
}

std::string_view Dataset::Value(uint32_t number) const {
  return std::string_view(noise_).substr(number % kValueVariants, value_bytes_);
}

absl::Status Dataset::WrongValue(uint32_t number) const {
  return absl::DataLossError("key " + Key(number) + " lacks the value written");
}

std::unique_ptr<Driver> NewLibraryDriver(Client& client, const Dataset& data) {
  return std::make_unique<LibraryDriver>(client, data);
}

}  // namespace chord
