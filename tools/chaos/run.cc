#include "tools/chaos/run.h"

#include <fstream>
#include <iostream>

#include "fmt/core.h"
#include "node/rpc/channel.h"
#include "tools/chaos/faults.h"
#include "tools/chaos/load.h"
#include "tools/chaos/report.h"
#include "tools/checker/formats.h"
#include "tools/common/interrupts.h"

namespace chord::chaos {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;

constexpr size_t kSpareSeats = 2;
constexpr seconds kHealingTime{120};

class Director {
 public:
  Director(const RunOptions& options, ChaosRing& ring, Interrupts& interrupts, Time origin)
      : options_(options),
        ring_(ring),
        interrupts_(interrupts),
        origin_(origin),
        random_(options.seed) {}

  absl::Status Run(std::vector<FaultSpan>& spans) {
    while (MonotonicNow() < origin_ + options_.duration &&
           !interrupts_.Wait(random_.Between(milliseconds(200), milliseconds(1500)))) {
      if (absl::Status status = RunEpisode(spans); !status.ok()) return status;
    }
    return absl::OkStatus();
  }

 private:
  int64_t Now() const { return (MonotonicNow() - origin_).count(); }

  // From a shuffled deck, so that a short run meets every kind.
  const FaultKind& Draw() {
    if (deck_.empty()) {
      for (const FaultKind& kind : FaultKinds()) {
        if (!options_.faults.empty() && !absl::c_linear_search(options_.faults, kind.name))
          continue;
        deck_.insert(deck_.begin() + static_cast<ptrdiff_t>(random_.Below(deck_.size() + 1)),
                     &kind);
      }
    }
    const FaultKind* kind = deck_.back();
    deck_.pop_back();
    return *kind;
  }

  // Up to three faults overlap, each on its own node.
  absl::Status RunEpisode(std::vector<FaultSpan>& spans) {
    std::vector<const FaultKind*> kinds;
    do {
      kinds.push_back(&Draw());
    } while (kinds.size() < 3 && !deck_.empty() && !deck_.back()->needs_health &&
             random_.Chance(0.5));
    absl::Status status = ring_.CheckAlive();
    if (status.ok() && kinds[0]->needs_health) status = ring_.WaitUntilHealthy(kHealingTime);
    if (!status.ok()) return status;

    std::vector<ChaosRing::Seat*> victims = ring_.Occupied();
    std::vector<std::pair<size_t, Injected>> under_way;
    for (const FaultKind* kind : kinds) {
      std::swap(victims[random_.Below(victims.size())], victims.back());
      std::optional<Injected> fault = kind->inject(ring_, *victims.back(), random_);
      if (!fault) continue;
      victims.pop_back();
      std::cout << fmt::format("{:7.1f} s  {}: {}", static_cast<double>(Now()) / 1e6, kind->name,
                               fault->what)
                << std::endl;
      under_way.emplace_back(spans.size(), std::move(*fault));
      spans.push_back({kind->name, under_way.back().second.what, Now()});
      interrupts_.Wait(random_.Between({}, milliseconds(400)));
    }
    // Now and then, long enough for a repair.
    interrupts_.Wait(
        random_.Between(milliseconds(200), random_.Chance(0.3) ? seconds(6) : seconds(2)));
    // Last first, since a leave can't end before what holds it up.
    for (; !under_way.empty(); under_way.pop_back()) {
      status.Update(under_way.back().second.end());
      spans[under_way.back().first].end_us = Now();
    }
    return status;
  }

  const RunOptions& options_;
  ChaosRing& ring_;
  Interrupts& interrupts_;
  const Time origin_;
  Random random_;
  std::vector<const FaultKind*> deck_;
};

}  // namespace

absl::StatusOr<bool> RunChaos(const RunOptions& options) {
  Interrupts interrupts;
  std::error_code ignored;  // Opening the files tells.
  std::filesystem::create_directories(options.out, ignored);
  std::ofstream report(options.out / "report.html");
  std::ofstream history(options.out / "history.jsonl");
  const absl::Status unwritable =
      absl::InvalidArgumentError("can't write to " + options.out.string());
  if (!report || !history) return unwritable;

  ChaosRing ring;
  if (absl::Status status =
          ring.Form(options.nodes, options.nodes + kSpareSeats, options.partitioner);
      !status.ok()) {
    ring.SaveLogs(options.out);
    return status;
  }
  Outcome outcome{.seed = options.seed, .nodes = options.nodes, .partitioner = options.partitioner};
  const auto note = [&](const absl::Status& status) {
    if (!status.ok()) outcome.failures.emplace_back(status.message());
  };
  const Time origin = MonotonicNow();
  Load load({ring.Addresses(), ring.Addresses(&ChaosRing::Seat::redis), options.clients,
             options.seed, origin});
  note(Director(options, ring, interrupts, origin).Run(outcome.faults));
  if (outcome.failures.empty()) note(ring.WaitUntilHealthy(kHealingTime));
  load.StopRequests();
  outcome.duration_us = (MonotonicNow() - origin).count();
  outcome.found = load.Finish();
  if (outcome.failures.empty()) note(ring.CheckAlive());
  outcome.failures.append_range(outcome.found.faults);
  ring.SaveLogs(options.out);
  WriteHistory(outcome.found.history, history);

  outcome.violation = FindViolation(outcome.found.history);
  report << RenderReport(outcome);
  if (outcome.violation) std::cout << Describe(*outcome.violation) << '\n';
  for (const std::string& failure : outcome.failures) std::cout << failure << '\n';
  std::cout << outcome.Coverage() << '\n'
            << outcome.Verdict() << "\nreport: " << (options.out / "report.html").string() << '\n';
  if (!report.flush() || !history.flush()) return unwritable;
  return outcome.passed();
}

}  // namespace chord::chaos
