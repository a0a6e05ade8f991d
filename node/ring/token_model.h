#pragma once

#include <optional>
#include <vector>

#include "node/ring/balancer.h"
#include "node/ring/ruler.h"
#include "node/ring/shares.h"

namespace chord {

// A ring's tokens, and the single steps that improve them. Nodes are known by their indexes.
//
// Every arc adds its length to some measures: each voter's copies, its leader's leads and, for each
// pair of nodes, what one would inherit from the other. Each step minimizes their squared errors.
// Since they are linear in a token's place, the best place within an arc is found directly.
class TokenModel {
 public:
  using Voters = absl::InlinedVector<uint32_t, 8>;  // And, in some rings, the next in line.
  using Table = std::vector<std::pair<Id, Voters>>;

  struct Tactics {
    uint64_t seed = 0;
    // The chance that a new token may take another's place, which then goes where it changes
    // nothing. That is the cheap way to squeeze in between nodes that must hold nearly every key.
    double takes_tokens = 0;
    // Below 1, a node that must hold most keys is kept closer to its share.
    double least_slack = 1;
  };

  // `resized`, if not null, will have so many tokens.
  TokenModel(const BalancedRing& ring, const Descriptor* resized, size_t tokens, Tactics tactics);

  uint32_t node_count() const { return nodes_.size(); }
  const std::vector<uint32_t>& TokensOf(uint32_t node) const { return tokens_of_[node]; }
  const Load& ShareOf(uint32_t node) const { return shares_[node]; }
  // Whether the tokens of nodes that aren't being resized must stay.
  bool frozen() const { return frozen_; }
  // The copies that all steps so far have moved, each step by itself.
  double moved() const { return moved_; }

  // A measure of the time that they have taken.
  uint64_t work() const { return work_; }

  // From now on, takes each zone's total as it is.
  void ReckonWithinZones();
  // Whether the next Aim cares about who would inherit a lost node's load.
  void set_minds_heirs(bool minds) { minds_heirs_ = minds; }
  bool OverloadsAnHeir() const;
  void SlideAll();

  // While a node gains or loses tokens, it should be at this part of its final share.
  void Aim(uint32_t node, double part);
  double ExcessOf(uint32_t node, Load limit) const;
  // The greatest, and whose it is.
  std::pair<double, uint32_t> Excess(Load limit) const;
  uint32_t Neediest() const;

  void AddToken(uint32_t node);
  void RemoveToken(uint32_t node);
  void Relocate(uint32_t node);
  // Moves a token toward one of its neighbours.
  void Slide(uint32_t index);
  // Slides the tokens at the ends of what the node leads and holds through one of its own.
  void Relieve(uint32_t node, uint32_t own);

  // Slides the tokens of all but this node back to where they were, as far as the limit allows.
  void TakeBackSlides(uint32_t node, Load limit);

  // Each arc's end and voters, in order.
  Table Snapshot() const;
  // The copies that nodes hold now and didn't then.
  double MovedSince(const Table& before) const;
  // Gives the ring's nodes their tokens.
  void Store() const;

 private:
  static constexpr uint32_t kRemoved = UINT32_MAX;

  // A token, and the arc that ends at it.
  struct Spot {
    Id id = 0;
    Id first_id = 0;
    uint32_t node = 0;
    uint32_t previous = 0;
    uint32_t next = 0;
    Voters voters;
  };
  struct Measure {
    double value = 0;
    double target = 0;
    double weight = 0;
    // The change under consideration: a fixed part, and one for each unit of its length.
    double fixed = 0;
    double slope = 0;
    bool touched = false;
  };

  size_t Copies(uint32_t node) const { return node; }
  size_t Leads(uint32_t node) const { return nodes_.size() + node; }
  size_t Heir(size_t measure, uint32_t heir) const {
    return 2 * nodes_.size() + measure * nodes_.size() + heir;
  }

  bool Holds(const Spot& spot, uint32_t node) const;
  // The ids in the arc, less its last.
  uint64_t Room(const Spot& spot) const;
  double Length(const Spot& spot) const;
  uint32_t Link(Id id, uint32_t node, uint32_t after);
  // An arc's voters follow from its owner and the next arc's voters alone.
  Voters Prepend(uint32_t owner, const Voters& next) const;
  void Consider(const Voters& voters, double Measure::* part, double amount);
  // Considers what follows for the arcs from `index` back, if the one after it had these voters.
  void Propagate(uint32_t index, Voters voters, bool apply);
  // The best length for the change under consideration.
  double BestLength(double least, double most) const;
  // Ends the consideration, and returns how much the change adds to the error.
  double Conclude(double length, bool apply);
  void Recount();
  // The nearest id to `offset` into the arc that nobody holds.
  std::optional<Id> FreeId(const Spot& spot, double offset) const;
  Voters ConsiderToken(const Spot& spot, uint32_t node, bool apply);
  void ConsiderSlide(const Spot& spot);
  // To an id between its neighbours.
  void SlideTo(Spot& spot, Id id);
  // One of the arcs that the node holds.
  uint32_t Near(uint32_t node);
  // What giving the arc these voters adds to the error. They must not be another arc's own list.
  double ConsiderVoters(Spot& spot, const Voters& voters, bool apply);
  double ConsiderTaking(Spot& spot, uint32_t node, bool apply);
  bool TakeToken(uint32_t node, double cost_to_beat);
  double ConsiderRemoval(Spot& spot, bool apply);

  const BalancedRing& ring_;
  const Ruler ruler_;
  const Tactics tactics_;
  const bool frozen_;
  Random random_;
  std::vector<Claimant> nodes_;
  std::vector<Load> shares_;
  ZoneQuota quota_;
  ZoneQuota listed_;  // For the lists of voters.
  bool with_heirs_ = false;
  bool minds_heirs_ = true;
  std::vector<Spot> spots_;
  std::vector<std::vector<uint32_t>> tokens_of_;
  std::vector<Measure> measures_;
  double moved_ = 0;
  uint64_t work_ = 0;
  std::vector<size_t> touched_;
};

}  // namespace chord
