#include "node/core/identity.h"

namespace chord {
namespace {

constexpr std::string_view kName = "identity";
constexpr int kRunsRemembered = 64;
constexpr int kVersionBitsPerRun = 24;

}  // namespace

void LoadLocal(const Store& store, std::string_view name, google::protobuf::MessageLite& message) {
  const Position position = LocalPosition(name);
  for (const Record& record : store.local_records()) {
    if (record.position() == position) {
      CHORD_CHECK(message.ParseFromString(std::string(record.value())));
    }
  }
}

void SaveLocal(Store& store, std::string_view name, const google::protobuf::MessageLite& message) {
  store.Put(Record::Unstamped(LocalPosition(name), message.SerializeAsString()));
}

Identity::Identity(Surroundings& surroundings) : store_(surroundings.store) {
  LoadLocal(store_, kName, stored_);
  Descriptor& node = *stored_.mutable_node();
  if (node.id() == 0) {
    node.set_id(surroundings.random.NonZero());
    Save();
  }
  if (!stored_.runs().empty()) stored_.mutable_runs()->rbegin()->set_progress(store_.durable());
  run_.set_boot(stored_.runs().empty() ? 1 : stored_.runs().rbegin()->boot() + 1);
  run_.set_nonce(surroundings.random.NonZero());

  previous_address_ = node.address();
  node.set_address(surroundings.options.address);
  node.set_redis_address(surroundings.options.redis_address);
  if (surroundings.options.zone) node.set_zone(*surroundings.options.zone);
  node.set_version(run_.boot() << kVersionBitsPerRun);
  node.set_stopping(false);
}

bool Identity::HasLivedThrough(const peer::Run& seen) const {
  if (!stored_.runs().empty() && seen.boot() < stored_.runs(0).boot()) return true;
  return absl::c_any_of(stored_.runs(), [&](const peer::Run& run) {
    return run.nonce() == seen.nonce() && run.progress() >= seen.progress();
  });
}

void Identity::JoinRing(const v1::RingSettings& ring, const std::vector<Id>& tokens,
                        const NodeOptions& options) {
  if (options.vnodes) stored_.set_vnodes(*options.vnodes);
  if (options.weight) stored_.set_weight(*options.weight);
  stored_.mutable_node()->set_explicit_tokens(!options.tokens.exact.empty());
  *stored_.mutable_settings() = ring;
  stored_.mutable_node()->mutable_tokens()->Assign(tokens.begin(), tokens.end());
}

void Identity::CommitToRun() {
  *stored_.add_runs() = run_;
  if (stored_.runs_size() > kRunsRemembered) stored_.mutable_runs()->DeleteSubrange(0, 1);
  Save();
}

void Identity::MarkOutdated() {
  stored_.set_outdated(true);
  Save();
}

void Identity::MarkRemoved() {
  stored_.set_removed(true);
  Save();
}

Descriptor& Identity::NextVersion() {
  stored_.mutable_node()->set_version(descriptor().version() + 1);
  return *stored_.mutable_node();
}

void Identity::SetLeaving(bool forced) {
  Descriptor& node = NextVersion();
  node.set_phase(Descriptor::LEAVING);
  node.set_forced(node.forced() || forced);
}

void Identity::SetLeft() {
  Descriptor& node = NextVersion();
  node.set_phase(Descriptor::LEFT);
  node.clear_tokens();
}

void Identity::SetStopping() { NextVersion().set_stopping(true); }

void Identity::SetTokens(const google::protobuf::RepeatedField<Id>& tokens) {
  *NextVersion().mutable_tokens() = tokens;
  Save();
}

void Identity::SetWeightFlags(uint32_t vnodes, double weight) {
  stored_.set_vnodes(vnodes);
  stored_.set_weight(weight);
  Save();
}

void Identity::Save() { SaveLocal(store_, kName, stored_); }

}  // namespace chord
