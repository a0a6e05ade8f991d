#include "node/core/departure.h"

namespace chord {
namespace {

constexpr std::chrono::seconds kLongestHandOver{3};

}  // namespace

Departure::Departure(Surroundings& surroundings, Identity& identity, Router& router,
                     Replicator& replicator, Dispatcher& dispatcher, Registry& registry)
    : surroundings_(surroundings),
      identity_(identity),
      router_(router),
      replicator_(replicator),
      dispatcher_(dispatcher),
      registry_(registry),
      stage_(identity.descriptor().phase() == Descriptor::LEAVING ? Stage::kLeaving
                                                                  : Stage::kStaying) {}

void Departure::Publish() {
  router_.Publish(std::make_shared<const Descriptor>(identity_.descriptor()));
}

void Departure::Leave(bool force, Registry::Done started) {
  registry_.Change(
      [this, force](Roster& roster) { return roster.StartLeave(identity_.id(), force); },
      [this, force, started = std::move(started)](const absl::Status& status) {
        if (status.ok() && identity_.descriptor().phase() != Descriptor::LEFT) {
          surroundings_.Info("leaving the ring: handing over all data");
          if (stage_ == Stage::kStaying) stage_ = Stage::kLeaving;
          identity_.SetLeaving(force);
          identity_.Save();
          Publish();
        }
        started(status);
      });
}

void Departure::Stop() {
  if (stage_ >= Stage::kStopping) return;
  surroundings_.Info("stopping: handing over leadership");
  stage_ = Stage::kStopping;
  deadline_ = surroundings_.now() + kLongestHandOver;
  identity_.SetStopping();
  Publish();
}

uint32_t Departure::ArcsLeft() const {
  uint32_t arcs = 0;
  for (size_t i = 0; i < replicator_.fragments().size(); ++i) {
    arcs += replicator_.Holds(replicator_.fragments()[i]) ? 1 : 0;
  }
  return arcs;
}

void Departure::Tick() {
  switch (stage_) {
    case Stage::kLeaving:
      if (ArcsLeft() != 0) return;
      stage_ = Stage::kDeregistering;
      return registry_.Change(
          [this](Roster& roster) {
            roster.FinishLeave(identity_.id());
            return absl::OkStatus();
          },
          [this](const absl::Status& status) {
            if (stage_ != Stage::kDeregistering) return;
            stage_ = status.ok() ? Stage::kDeregistered : Stage::kLeaving;
          });
    case Stage::kDeregistered:
      // A leader that hadn't heard of the leave may have added this node meanwhile.
      if (ArcsLeft() != 0) return;
      identity_.SetLeft();
      Publish();
      return BeginFarewell();
    case Stage::kStopping:
      if (replicator_.CanHandOver() && surroundings_.now() < deadline_) return;
      return BeginFarewell();
    case Stage::kFarewell:
      if (!FarewellDone()) return;
      stage_ = Stage::kGone;
      // Only now, so that a crash before the peers have heard makes it say so again.
      if (identity_.descriptor().phase() == Descriptor::LEFT) {
        identity_.Save();
        surroundings_.Info("left the ring");
      }
      return surroundings_.environment.Halt(absl::OkStatus());
    default:
      return;
  }
}

// A peer that answers this ping has heard the news, and whatever it forwarded before has arrived.
void Departure::BeginFarewell() {
  stage_ = Stage::kFarewell;
  deadline_ = surroundings_.now() + surroundings_.options.routing.peer_timeout;
  dispatcher_.Close();
  for (const auto& [id, node] : router_.directory().nodes()) {
    if (id != identity_.id() && router_.state().HealthOf(id) == Health::kUp) {
      farewells_.push_back({id, router_.liveness().Probe(id)});
    }
  }
}

bool Departure::FarewellDone() {
  std::erase_if(farewells_, [this](const Liveness::Ping& ping) {
    return router_.liveness().HasAnswered(ping.to, ping.serial) ||
           router_.state().HealthOf(ping.to) == Health::kDown;
  });
  return (farewells_.empty() && dispatcher_.idle()) || surroundings_.now() >= deadline_;
}

}  // namespace chord
