#pragma once

#include <string_view>

#include "chord/peer/stored.pb.h"
#include "node/core/environment.h"
#include "node/ring/descriptor.h"
#include "node/ring/limits.h"

namespace chord {

// Reads and writes a named message in the store's local keyspace. Loading leaves `message` empty
// if there was none when the store was opened.
void LoadLocal(const Store& store, std::string_view name, google::protobuf::MessageLite& message);
void SaveLocal(Store& store, std::string_view name, const google::protobuf::MessageLite& message);

// Who this node is, which ring it belongs to, and the history of its data directory.
//
// A node that was restored from an old copy has forgotten what it acknowledged. Its peers remember
// how far each of its runs had got, and the history tells whether this directory got that far.
class Identity {
 public:
  // An empty store gets a new node id.
  explicit Identity(Surroundings& surroundings);

  NodeId id() const { return IdOf(stored_.node()); }
  bool has_ring() const { return stored_.has_settings(); }
  const v1::RingSettings& ring() const { return stored_.settings(); }
  const Descriptor& descriptor() const { return stored_.node(); }
  const std::string& previous_address() const { return previous_address_; }
  uint32_t vnodes() const { return stored_.has_vnodes() ? stored_.vnodes() : kDefaultVnodes; }
  double weight() const { return stored_.has_weight() ? stored_.weight() : 1; }
  bool removed() const { return stored_.removed(); }
  bool outdated() const { return stored_.outdated(); }

  const peer::Run& run() const { return run_; }
  bool IsThisRun(const peer::Run& run) const { return run.nonce() == run_.nonce(); }
  // Whether this directory holds all that a peer has seen of an earlier run.
  bool HasLivedThrough(const peer::Run& seen) const;

  void JoinRing(const v1::RingSettings& ring, const std::vector<Id>& tokens,
                const NodeOptions& options);
  void SetWeightFlags(uint32_t vnodes, double weight);
  // Until this is durable, the node has changed nothing, and peers must not count on this run.
  void CommitToRun();
  void MarkOutdated();
  void MarkRemoved();

  // These give the descriptor its next version.
  void SetLeft();
  void SetLeaving(bool forced);
  void SetStopping();
  void SetTokens(const google::protobuf::RepeatedField<Id>& tokens);

  void Save();

 private:
  Descriptor& NextVersion();

  Store& store_;
  peer::StoredIdentity stored_;
  peer::Run run_;
  std::string previous_address_;
};

}  // namespace chord
