#include "node/core/charter.h"

#include "fmt/core.h"
#include "node/ring/limits.h"

namespace chord {
namespace {

constexpr std::string_view kLayoutName = "layout";
constexpr std::chrono::seconds kLookEvery{5};
constexpr std::chrono::milliseconds kRetryAfter{200};

}  // namespace

Charter::Charter(Surroundings& surroundings, Identity& identity, Router& router, ChordView& view,
                 Replicator& replicator, Registry& registry, Removals& removals)
    : surroundings_(surroundings),
      identity_(identity),
      router_(router),
      view_(view),
      replicator_(replicator),
      registry_(registry),
      removals_(removals) {
  v1::Layout stored;
  LoadLocal(surroundings.store, kLayoutName, stored);
  view.SetLayout(stored);
  router.set_layout_version(stored.version());
  registry.mender = [this](Roster& roster) { Mend(roster); };
  registry.observer = [this](const auto& members, bool written) { OnRegister(members, written); };
}

bool Charter::leads_register() const {
  return replicator_.fragments().At(Registry::RegisterPosition()).leader() != nullptr;
}

void Charter::Adopt(const v1::Layout& layout) {
  if (layout.version() <= view_.layout().version()) return;
  view_.SetLayout(layout);
  router_.set_layout_version(layout.version());
  replicator_.OnRingChanged();
  SaveLocal(surroundings_.store, kLayoutName, layout);
  removals_.Add(layout.removed());
}

void Charter::Hear(uint64_t version) { heard_version_ = std::max(heard_version_, version); }

void Charter::Tick() {
  const bool look = surroundings_.now() >= next_look_ && leads_register();
  if ((pending() || look) && !refreshing_ && surroundings_.now() >= retry_at_) Refresh();
}

void Charter::Refresh() {
  refreshing_ = true;
  const uint32_t vnodes = surroundings_.options.vnodes.value_or(identity_.vnodes());
  const double weight = surroundings_.options.weight.value_or(identity_.weight());
  const bool reweighed = vnodes != identity_.vnodes() || weight != identity_.weight();
  registry_.Change(
      [=, this](Roster& roster) {
        roster.Enrol(identity_.id(), identity_.descriptor().zone());
        return reweighed ? Reweigh(roster, weight, vnodes) : absl::OkStatus();
      },
      [=, this](const absl::Status& status) {
        refreshing_ = false;
        next_look_ = surroundings_.now() + kLookEvery;
        if (absl::IsUnavailable(status)) {
          retry_at_ = surroundings_.now() + kRetryAfter;
          return;
        }
        if (!status.ok())
          surroundings_.Warn("the weight stays as it was: " + std::string(status.message()));
        if (reweighed) identity_.SetWeightFlags(vnodes, weight);
        enrolled_ = true;
      });
}

absl::Status Charter::Reweigh(Roster& roster, double weight, uint32_t vnodes) const {
  const absl::StatusOr<uint32_t> count = TokensFor(weight, vnodes);
  return count.ok() ? roster.Resize(identity_.id(), *count) : count.status();
}

absl::Status Charter::Remove(Roster& roster, const v1::ChangeRequest::Remove& request) {
  const NodeId node{request.node_id()};
  if (const Descriptor* entry = roster.Find(node); entry != nullptr && !HasLeft(*entry)) {
    router_.liveness().SuggestAddress(node, entry->address(), false);
    view_.Expect(node);
    const Health health = view_.HealthOf(node);
    if (health == Health::kUnknown)
      return absl::UnavailableError("it is finding out whether that node is down");
    if (health == Health::kUp) {
      const Descriptor* latest = router_.directory().Find(node);
      return StillUpError(latest != nullptr ? *latest : *entry);
    }
  }
  return roster.Remove(node, request.force());
}

void Charter::Mend(Roster& roster) const {
  if (layout().version() > roster.layout().version()) roster.layout() = layout();
  roster.Restore(identity_.descriptor());
  roster.ShutOut(removals_.nodes());
}

void Charter::OnRegister(const peer::StoredMembers& members, bool written) {
  const uint64_t version = members.layout().version();
  if (version < applied_version_) return;
  const bool news = version > std::max(heard_version_, std::exchange(applied_version_, version));
  Adopt(members.layout());
  const Descriptor& self = identity_.descriptor();
  const auto entry =
      absl::c_find_if(members.nodes(), [&](const Descriptor& n) { return n.id() == self.id(); });
  if (entry != members.nodes().end() && !entry->tokens().empty() && !HasLeft(self) &&
      !absl::c_equal(entry->tokens(), self.tokens())) {
    identity_.SetTokens(entry->tokens());
    router_.Publish(std::make_shared<const Descriptor>(self));
  }
  if (!news || !(written || enrolled_)) return;
  for (const auto& [id, node] : router_.directory().nodes()) {
    if (id != identity_.id() && router_.state().HealthOf(id) == Health::kUp)
      router_.liveness().Probe(id);
  }
}

void Charter::Change(const v1::ChangeRequest& request, Registry::Done done) {
  const auto change = [this, request](Roster& roster) -> absl::Status {
    v1::Layout& layout = roster.layout();
    switch (request.change_case()) {
      case v1::ChangeRequest::kWeight:
        return Reweigh(roster, request.weight(), identity_.vnodes());
      case v1::ChangeRequest::kMove:
        return roster.Move(request.move().shard(), NodeId{request.move().node_id()});
      case v1::ChangeRequest::kRemove:
        return Remove(roster, request.remove());
      case v1::ChangeRequest::kHandoverPaused:
        layout.set_handover_paused(request.handover_paused());
        break;
      case v1::ChangeRequest::kHandoverBytesPerSecond:
        layout.set_handover_bytes_per_second(request.handover_bytes_per_second());
        break;
      default:
        return absl::InvalidArgumentError("the request names no change");
    }
    layout.set_version(layout.version() + 1);
    return absl::OkStatus();
  };
  registry_.Change(change, std::move(done));
}

}  // namespace chord
