#pragma once

#include <thread>
#include <vector>

#include "client/client.h"
#include "tools/chaos/logbook.h"

namespace chord::chaos {

struct LoadOptions {
  std::vector<std::string> addresses;
  std::vector<std::string> redis_addresses;
  size_t clients = 0;
  uint64_t seed = 0;
  Time origin;  // Of the history's times.
};

// Threads that use the ring as its users do: clients on the library and on the Redis protocol, one
// that scans all keys again and again, and watchers.
class Load {
 public:
  explicit Load(const LoadOptions& options);

  void StopRequests() { requesters_.clear(); }
  // After StopRequests: reads every key back, and lets the watches catch up.
  Findings Finish();

 private:
  int64_t Now() const;
  void Request(const std::stop_token& stop, int number, Random random);
  void Scan(const std::stop_token& stop, Random random);
  void Watch(const std::stop_token& stop, size_t number);
  void ReadBack();

  const LoadOptions options_;
  std::vector<std::unique_ptr<Client>> clients_;
  Logbook logbook_;
  std::vector<std::jthread> watchers_;
  std::vector<std::jthread> requesters_;
};

}  // namespace chord::chaos
