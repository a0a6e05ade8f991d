#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/admin.h"
#include "tools/chaos/proxy.h"
#include "tools/common/process.h"
#include "tools/common/scratch.h"

namespace chord::chaos {

// Real chordd processes behind the proxy, in a scratch folder and on loopback addresses of this
// process's own. The destructor kills them and removes the folder.
class ChaosRing {
 public:
  // A place for a node. It is vacant until one is started there, and again once that has left.
  struct Seat {
    size_t index = 0;
    std::string listen;
    std::string address;  // The proxy's.
    std::string redis;
    std::filesystem::path dir;
    std::optional<Process> process;
    bool occupied = false;

    std::filesystem::path log() const { return dir.string() + ".log"; }
    std::string name() const { return "node " + std::to_string(index + 1); }
  };

  // Makes the seats, and founds a ring on the first `nodes` of them.
  absl::Status Form(size_t nodes, size_t seats, const std::string& partitioner);

  absl::Status Start(Seat& seat);
  // Kills it, and empties its disk.
  static void Vacate(Seat& seat);

  std::vector<Seat*> Occupied();
  std::vector<std::string> Addresses(std::string Seat::* which = &Seat::address) const;
  // OK once all occupied seats have a node that is up, and the ring is healthy.
  absl::Status WaitUntilHealthy(std::chrono::milliseconds timeout);
  // An error for the first node that has exited by itself.
  absl::Status CheckAlive();
  void SaveLogs(const std::filesystem::path& to) const;

  std::deque<Seat>& seats() { return seats_; }
  Proxy& proxy() { return proxy_; }

 private:
  ScratchDir scratch_;
  Proxy proxy_;
  std::deque<Seat> seats_;
};

}  // namespace chord::chaos
