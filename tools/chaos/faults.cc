#include "tools/chaos/faults.h"

#include <sys/resource.h>

#include <csignal>
#include <future>

#include "fmt/core.h"

namespace chord::chaos {
namespace {

using Seat = ChaosRing::Seat;
using Links = std::vector<std::pair<size_t, size_t>>;
using std::chrono::seconds;

constexpr size_t kFewestNodes = 3;

std::optional<Injected> Kill(ChaosRing& ring, Seat& victim, Random&) {
  victim.process.reset();
  return Injected{victim.name(), [&] { return ring.Start(victim); }};
}

std::optional<Injected> Pause(ChaosRing&, Seat& victim, Random&) {
  victim.process->Signal(SIGSTOP);
  return Injected{victim.name(), [&] {
                    victim.process->Signal(SIGCONT);
                    return absl::OkStatus();
                  }};
}

std::optional<Injected> Restart(ChaosRing& ring, Seat& victim, Random&) {
  victim.process->Signal(SIGTERM);
  return Injected{victim.name(), [&] {
                    // One that is still starting has no handler yet.
                    const int status = victim.process->Wait(seconds(30)).value_or(-1);
                    if (status == 0 || status == 128 + SIGTERM) return ring.Start(victim);
                    return absl::InternalError(victim.name() + " didn't stop cleanly");
                  }};
}

std::optional<Injected> Wipe(ChaosRing& ring, Seat& victim, Random&) {
  ChaosRing::Vacate(victim);
  return Injected{victim.name(), [&] { return ring.Start(victim); }};
}

std::optional<Injected> Join(ChaosRing& ring, Seat&, Random&) {
  const auto seat = absl::c_find_if(ring.seats(), [](const Seat& s) { return !s.occupied; });
  if (seat == ring.seats().end()) return std::nullopt;
  return Injected{seat->name(), [started = ring.Start(*seat)] { return started; }};
}

std::optional<Injected> Leave(ChaosRing& ring, Seat& victim, Random&) {
  if (ring.Occupied().size() <= kFewestNodes) return std::nullopt;
  const std::shared_future<absl::Status> left = std::async(
      std::launch::async,
      [at = victim.address] { return Admin({at}, seconds(90)).Leave(false, [](uint32_t) {}); });
  return Injected{
      victim.name(), [&victim, left] {
        // It is refused if other faults keep it from the register, or leave too few.
        if (absl::IsUnavailable(left.get()) || absl::IsFailedPrecondition(left.get())) {
          if (!victim.process->Wait(seconds(1))) return absl::OkStatus();
        }
        if (victim.process->Wait(seconds(30)) != 0) {
          return absl::InternalError(victim.name() + " didn't leave: " + left.get().ToString());
        }
        ChaosRing::Vacate(victim);
        return absl::OkStatus();
      }};
}

Injected CutLinks(ChaosRing& ring, const Links& links, std::string what, bool reset) {
  for (const auto& [from, to] : links) ring.proxy().Cut(from, to);
  return {std::move(what), [&ring, links, reset] {
            for (const auto& [from, to] : links) ring.proxy().Mend(from, to, reset);
            return absl::OkStatus();
          }};
}

// Cuts off the victim, alone or with one other, or cuts just the link between the two.
std::optional<Injected> Partition(ChaosRing& ring, Seat& victim, Random& random) {
  const std::vector<Seat*> nodes = ring.Occupied();
  const Seat& other = *nodes[random.Below(nodes.size())];
  const bool reset = random.Chance(0.5);
  if (&other != &victim && random.Chance(0.3)) {
    return CutLinks(ring, {{victim.index, other.index}, {other.index, victim.index}},
                    victim.name() + " from " + other.name(), reset);
  }
  const Seat& second = random.Chance(0.5) ? other : victim;
  Links links;
  for (const Seat& seat : ring.seats()) {
    if (&seat == &victim || &seat == &second) continue;
    for (const size_t inside : {victim.index, second.index}) {
      links.insert(links.end(), {{inside, seat.index}, {seat.index, inside}});
    }
  }
  const std::string side = victim.name() + (&second == &victim ? "" : " and " + second.name());
  return CutLinks(ring, links, side + " from the rest", reset);
}

std::optional<Injected> OneWay(ChaosRing& ring, Seat& victim, Random& random) {
  const bool outward = random.Chance(0.5);
  Links links;
  for (const Seat& seat : ring.seats()) {
    links.emplace_back(outward ? victim.index : seat.index, outward ? seat.index : victim.index);
  }
  return CutLinks(ring, links, victim.name() + (outward ? " can't send" : " can't receive"),
                  random.Chance(0.5));
}

std::optional<Injected> Delay(ChaosRing& ring, Seat& victim, Random& random) {
  const std::chrono::milliseconds delay(5 << random.Below(7));
  ring.proxy().SetDelay(victim.index, delay);
  return Injected{fmt::format("{} by {} ms", victim.name(), delay.count()), [&] {
                    ring.proxy().SetDelay(victim.index, {});
                    return absl::OkStatus();
                  }};
}

// A limit on file size makes writes fail, as a full disk does, and takes no root.
std::optional<Injected> FillDisk(ChaosRing& ring, Seat& victim, Random&) {
  std::error_code no_log_yet;
  const rlim_t room_to_say_why = std::filesystem::file_size(victim.log(), no_log_yet) + 2048;
  rlimit usual{};
  if (getrlimit(RLIMIT_FSIZE, &usual) != 0) return std::nullopt;
  const rlimit limit{room_to_say_why, usual.rlim_max};
  if (prlimit(victim.process->pid(), RLIMIT_FSIZE, &limit, nullptr) != 0) return std::nullopt;
  // The node must come back by itself, unless it was hit before it could ignore the signal.
  return Injected{victim.name(), [&, usual] {
                    prlimit(victim.process->pid(), RLIMIT_FSIZE, &usual, nullptr);
                    const std::optional<int> status = victim.process->Poll();
                    if (!status) return absl::OkStatus();
                    if (*status == 128 + SIGXFSZ) return ring.Start(victim);
                    return absl::InternalError(
                        fmt::format("{} met a full disk with status {}", victim.name(), *status));
                  }};
}

}  // namespace

const std::vector<FaultKind>& FaultKinds() {
  static const auto* const kinds = new std::vector<FaultKind>{
      {"kill", false, Kill},           {"pause", false, Pause},
      {"restart", false, Restart},     {"wipe", true, Wipe},
      {"join", false, Join},           {"leave", true, Leave},
      {"partition", false, Partition}, {"one-way", false, OneWay},
      {"delay", false, Delay},         {"full-disk", false, FillDisk},
  };
  return *kinds;
}

}  // namespace chord::chaos
