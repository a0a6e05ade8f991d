#pragma once

#include <functional>
#include <latch>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"

namespace chord {

class Client;

// Numbered keys, each of which only ever has one value, so that every read can be checked.
class Dataset {
 public:
  Dataset(std::string prefix, size_t value_bytes);

  size_t key_bytes() const;
  void AppendKey(uint32_t number, std::string& to) const;
  std::string Key(uint32_t number) const;
  std::string_view Value(uint32_t number) const;
  absl::Status WrongValue(uint32_t number) const;

 private:
  std::string prefix_;
  size_t value_bytes_;
  std::string noise_;  // Each value is a window on it.
};

struct Access {
  enum class Kind : uint8_t { kRead, kWrite, kWriteExpiring, kDelete, kScan };
  static constexpr int kTtlMs = 1000;
  static constexpr uint32_t kScanned = 50;

  Kind kind = Kind::kRead;
  uint32_t key = 0;
};

// One way to reach a store.
class Driver {
 public:
  using Done = std::function<void(const absl::Status&)>;

  virtual ~Driver() = default;
  // A batch has keys of one group only.
  virtual size_t groups() const { return 1; }
  virtual size_t GroupOf(uint32_t /*key*/) const { return 0; }
  // Each client has one batch in flight, which stays as it is until `done` runs.
  virtual void Send(size_t client, const std::vector<Access>& batch, Done done) = 0;
  // Returns once the count is down to 0.
  virtual void RunUntil(std::latch& running) { running.wait(); }
};

std::unique_ptr<Driver> NewLibraryDriver(Client& client, const Dataset& data);

}  // namespace chord
