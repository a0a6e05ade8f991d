#include "node/routing/directory.h"

namespace chord {
namespace {

constexpr size_t kMaxDeparted = 256;
constexpr size_t kMaxMoved = 4096;

uint64_t DigestOf(const Descriptor& node) {
  return HasLeft(node) ? 0 : Random::Mix(node.id() + Random::Mix(node.version()));
}

}  // namespace

Directory::Directory(IdSpace space, const DescriptorPtr& self) : table_(space) { UpdateSelf(self); }

const Descriptor* Directory::Find(NodeId node) const {
  const auto found = nodes_.find(node);
  return found == nodes_.end() ? nullptr : found->second.get();
}

bool Directory::Lacks(NodeId node, uint64_t version) const {
  if (const Descriptor* known = Find(node)) return node != self_id() && known->version() < version;
  const auto moved = moved_at_.find(node);
  return moved == moved_at_.end() || moved->second <= version;
}

bool Directory::Learn(const DescriptorPtr& node) {
  if (!Lacks(IdOf(*node), node->version())) return false;
  Replace(node);
  if (HasLeft(*node)) departed_.push_back(IdOf(*node));
  if (departed_.size() > kMaxDeparted) {
    const auto oldest = nodes_.find(departed_.front());
    if (oldest != nodes_.end() && HasLeft(*oldest->second)) nodes_.erase(oldest);
    departed_.erase(departed_.begin());
  }
  return true;
}

void Directory::UpdateSelf(const DescriptorPtr& self) {
  self_ = self;
  Replace(self);
}

void Directory::Replace(const DescriptorPtr& node) {
  const DescriptorPtr old = std::exchange(nodes_[IdOf(*node)], node);
  digest_ += DigestOf(*node) - (old ? DigestOf(*old) : 0);
  ++generation_;
  if (old && absl::c_equal(old->tokens(), node->tokens()) && old->zone() == node->zone()) return;
  if (old) {
    table_.RemoveIf([&](NodeId id) { return id == IdOf(*node); });
    NoteMove(*node);
  }
  table_.Add(*node);
}

// Or two neighbours could pass a node's old tokens back and forth for ever: each learns the new
// ones, no longer needs the node, prunes it, and hears of it again from the other.
void Directory::NoteMove(const Descriptor& node) {
  if (moved_at_.insert_or_assign(IdOf(node), node.version()).second) moved_.push_back(IdOf(node));
  if (moved_.size() <= kMaxMoved) return;
  moved_at_.erase(moved_.front());
  moved_.erase(moved_.begin());
}

void Directory::Prune(const absl::btree_set<NodeId>& needed, size_t spare) {
  // Each node prefers other spares, so that the ring as a whole caches everyone.
  std::vector<std::pair<uint64_t, NodeId>> others;
  for (const auto& [id, node] : nodes_) {
    if (id != self_id() && !HasLeft(*node) && !needed.contains(id)) {
      others.emplace_back(Random::Mix(Raw(id) ^ self_->id()), id);
    }
  }
  if (others.size() <= spare) return;
  absl::c_sort(others);
  for (size_t i = spare; i < others.size(); ++i) {
    digest_ -= DigestOf(*nodes_.extract(others[i].second).mapped());
  }
  table_.RemoveIf([&](NodeId id) { return !nodes_.contains(id); });
  ++generation_;
}

}  // namespace chord
