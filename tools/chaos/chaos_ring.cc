#include "tools/chaos/chaos_ring.h"

#include "absl/strings/str_join.h"
#include "fmt/core.h"

namespace chord::chaos {

absl::Status ChaosRing::Form(size_t nodes, size_t seats, const std::string& partitioner) {
  for (size_t i = 0; i < seats; ++i) {
    const Seat& seat =
        seats_.emplace_back(Seat{.index = i,
                                 .listen = NewLoopbackAddress(),
                                 .address = NewLoopbackAddress(),
                                 .redis = NewLoopbackAddress(),
                                 .dir = scratch_.path() / fmt::format("node-{}", i + 1)});
    if (absl::Status status = proxy_.Forward(i, seat.address, seat.listen); !status.ok())
      return status;
  }
  for (size_t i = 0; i < nodes; ++i) {
    if (absl::Status status = Start(seats_[i]); !status.ok()) return status;
  }
  v1::InitRequest init;
  init.mutable_settings()->set_partitioner(partitioner);
  init.set_force(true);  // The vacant seats are in --join too.
  const auto ring = Admin({seats_[0].address}, std::chrono::seconds(30)).Init(init);
  return ring.ok() ? WaitUntilHealthy(std::chrono::seconds(60)) : ring.status();
}

absl::Status ChaosRing::Start(Seat& seat) {
  // A small cache, so that checkpoints and disk reads happen, and repairs that come in time.
  absl::StatusOr<Process> process = Process::Start(
      {Process::Sibling("chordd"), "--data-dir", seat.dir, "--listen", seat.listen, "--advertise",
       seat.address, "--join", absl::StrJoin(Addresses(), ","), "--redis-listen", seat.redis,
       "--vnodes", "16", "--cache-size", "2MiB", "--repair-after", "3s"},
      {.output = seat.log(), .errors = seat.log()});
  if (!process.ok()) return process.status();
  seat.process = std::move(*process);
  seat.occupied = true;
  proxy_.SetProcess(seat.index, seat.process->pid());
  return absl::OkStatus();
}

void ChaosRing::Vacate(Seat& seat) {
  seat.process.reset();
  seat.occupied = false;
  std::filesystem::remove_all(seat.dir);
}

std::vector<ChaosRing::Seat*> ChaosRing::Occupied() {
  std::vector<Seat*> occupied;
  for (Seat& seat : seats_) {
    if (seat.occupied) occupied.push_back(&seat);
  }
  return occupied;
}

std::vector<std::string> ChaosRing::Addresses(std::string Seat::* which) const {
  std::vector<std::string> addresses;
  addresses.reserve(seats_.size());
  for (const Seat& seat : seats_) addresses.push_back(seat.*which);
  return addresses;
}

absl::Status ChaosRing::WaitUntilHealthy(std::chrono::milliseconds timeout) {
  const absl::StatusOr<RingStatus> status = Admin(Addresses(), timeout).Wait(Occupied().size());
  if (!status.ok() || status->healthy()) return status.status();
  return absl::UnavailableError("the ring didn't heal: " + absl::StrJoin(status->problems, "; "));
}

absl::Status ChaosRing::CheckAlive() {
  for (Seat* seat : Occupied()) {
    if (const std::optional<int> status = seat->process ? seat->process->Poll() : std::nullopt) {
      return absl::InternalError(
          fmt::format("{} exited by itself, with status {}", seat->name(), *status));
    }
  }
  return absl::OkStatus();
}

void ChaosRing::SaveLogs(const std::filesystem::path& to) const {
  std::error_code ignored;  // A seat that was never used has none.
  std::filesystem::create_directories(to, ignored);
  for (const Seat& seat : seats_) {
    std::filesystem::copy(seat.log(), to, std::filesystem::copy_options::overwrite_existing,
                          ignored);
  }
}

}  // namespace chord::chaos
