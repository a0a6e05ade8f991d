#pragma once

#include "node/core/chord_view.h"
#include "node/core/identity.h"
#include "node/core/registry.h"
#include "node/core/removals.h"

namespace chord {

// Keeps a node in step with the register: its own copy of the layout, and its own tokens.
//
// Pings and pongs carry the layout's version, and a node that hears of a newer one reads the
// register. Whoever makes a change pings its peers, and the register's leader looks now and then,
// in case that node crashed first. An outdated copy costs only forwards and needless moves.
class Charter {
 public:
  Charter(Surroundings& surroundings, Identity& identity, Router& router, ChordView& view,
          Replicator& replicator, Registry& registry, Removals& removals);

  const v1::Layout& layout() const { return view_.layout(); }
  bool pending() const {
    return heard_version_ > applied_version_ || !enrolled_ ||
           std::ssize(removals_.nodes()) > layout().removed_size();
  }
  bool leads_register() const;

  // Takes the layout if it is newer, but not the tokens that go with it.
  void Adopt(const v1::Layout& layout);
  void Hear(uint64_t version);
  // The register may have lost something, so this node goes through it again.
  void Doubt() { enrolled_ = false; }
  void Tick();

  void Change(const v1::ChangeRequest& request, Registry::Done done);

 private:
  // Brings the register up to date with this node's flags.
  void Refresh();
  absl::Status Reweigh(Roster& roster, double weight, uint32_t vnodes) const;
  absl::Status Remove(Roster& roster, const v1::ChangeRequest::Remove& request);
  void Mend(Roster& roster) const;
  void OnRegister(const peer::StoredMembers& members, bool written);

  Surroundings& surroundings_;
  Identity& identity_;
  Router& router_;
  ChordView& view_;
  Replicator& replicator_;
  Registry& registry_;
  Removals& removals_;

  uint64_t heard_version_ = 0;
  uint64_t applied_version_ = 0;
  bool enrolled_ = false;  // It has been through the register since it started.
  bool refreshing_ = false;
  Time next_look_;
  Time retry_at_;
};

}  // namespace chord
