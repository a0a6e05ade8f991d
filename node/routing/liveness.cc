#include "node/routing/liveness.h"

#include <algorithm>

namespace chord {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;

constexpr milliseconds kPingGap{150};
constexpr milliseconds kOwnStall{200};
constexpr seconds kSlowestRetry{15};
constexpr seconds kForgetAfter{20};

}  // namespace

const Liveness::Contact& Liveness::Get(NodeId node) const {
  static const Contact* const stranger = new Contact;
  const auto found = contacts_.find(node);
  return found == contacts_.end() ? *stranger : found->second;
}

Health Liveness::HealthOf(NodeId node) const { return Get(node).health; }
bool Liveness::IsDead(NodeId node) const { return Get(node).dead; }
const std::string& Liveness::AddressOf(NodeId node) const { return Get(node).address; }

std::optional<Duration> Liveness::DownFor(NodeId node) const {
  const Contact& contact = Get(node);
  if (contact.health != Health::kDown) return std::nullopt;
  return clock_.now - contact.down_since;
}

bool Liveness::HasAnswered(NodeId node, PingSerial serial) const {
  return Get(node).answered >= serial;
}

void Liveness::Expect(NodeId node) {
  const Contact& contact = Get(node);
  if (contact.probing) return;
  if (contact.health == Health::kUnknown || clock_.now - contact.pinged_at >= kPingGap) Probe(node);
}

Liveness::PingSerial Liveness::Probe(NodeId node) {
  Contact& contact = contacts_[node];
  const PingSerial serial = SendPing(node, contact);
  if (contact.health != Health::kDown) {
    contact.probing = {serial, contact.probing ? contact.probing->started : clock_.now};
    watched_.insert(node);
  }
  return serial;
}

Liveness::PingSerial Liveness::SendPing(NodeId node, Contact& contact) {
  contact.pinged_at = clock_.now;
  pings_.push_back({node, ++last_serial_});
  return last_serial_;
}

void Liveness::SuggestAddress(NodeId node, const std::string& address, bool replace) {
  Contact& contact = contacts_[node];
  if (address.empty() || address == contact.address) return;
  if (contact.address.empty()) {
    contact.heard_at = clock_.now;
  } else if (!replace || contact.health == Health::kUp) {
    return;
  }
  contact.address = address;
  if (contact.health == Health::kDown || contact.probing) SendPing(node, contact);
}

void Liveness::SuggestDown(NodeId node, Duration down_for) {
  if (HealthOf(node) != Health::kUnknown) return;
  MarkDown(node);
  Contact& contact = contacts_[node];
  contact.down_since -= down_for;
  contact.dead = down_for >= options_.repair_after;
  SendPing(node, contact);
}

void Liveness::OnHeard(NodeId node, const std::string& address) {
  Contact& contact = contacts_[node];
  const bool news = contact.address != address || contact.heard_at <= contact.down_since;
  if (contact.address != address) contact.address = address;
  contact.heard_at = clock_.now;
  if (contact.health == Health::kDown && (news || clock_.now - contact.pinged_at >= kPingGap)) {
    SendPing(node, contact);
  }
}

void Liveness::OnPong(NodeId node, PingSerial serial) {
  Contact& contact = contacts_[node];
  if (serial > last_serial_ || serial <= contact.answered) return;
  contact.answered = serial;
  if (contact.probing && serial >= contact.probing->first_serial) contact.probing.reset();
  if (contact.probing) contact.probing->started = clock_.now;
  if (contact.health != Health::kUp) changes_.push_back(node);
  contact.health = Health::kUp;
  contact.dead = false;
}

void Liveness::MarkDown(NodeId node) {
  Contact& contact = contacts_[node];
  if (contact.health == Health::kDown) return;
  contact.health = Health::kDown;
  contact.down_since = clock_.now;
  contact.probing.reset();
  watched_.insert(node);
  changes_.push_back(node);
}

void Liveness::OnLinkBroken(const std::string& address) {
  for (const auto& [node, contact] : contacts_) {
    if (contact.address == address) MarkDown(node);
  }
}

void Liveness::Tick(absl::FunctionRef<bool(NodeId)> wanted) {
  // Time in which this node didn't run says nothing about its peers.
  const Duration stall = clock_.now - std::exchange(last_tick_, clock_.now);
  for (auto it = watched_.begin(); it != watched_.end();) {
    Contact& contact = contacts_[*it];
    if (contact.probing) {
      if (stall > kOwnStall) contact.probing->started = clock_.now;
      TickProbe(*it, contact);
    } else if (contact.health == Health::kDown) {
      TickDown(*it, contact, wanted(*it));
    } else {
      it = watched_.erase(it);
      continue;
    }
    ++it;
  }
}

void Liveness::TickProbe(NodeId node, Contact& contact) {
  // A peer that still sends is probably only behind with its reading.
  const bool talking = clock_.now - contact.heard_at < options_.peer_timeout;
  if (clock_.now - contact.probing->started >= options_.peer_timeout * (talking ? 3 : 1)) {
    MarkDown(node);
  } else if (clock_.now - contact.pinged_at >= kPingGap) {
    SendPing(node, contact);
  }
}

void Liveness::TickDown(NodeId node, Contact& contact, bool wanted) {
  const Duration down_for = clock_.now - contact.down_since;
  if (!contact.dead && down_for >= options_.repair_after) {
    contact.dead = true;
    changes_.push_back(node);
  }
  const Duration gap = std::clamp<Duration>(down_for / 4, kPingGap, kSlowestRetry);
  if (wanted && clock_.now - contact.pinged_at >= gap) SendPing(node, contact);
}

void Liveness::Prune(absl::FunctionRef<bool(NodeId)> wanted) {
  for (auto it = contacts_.begin(); it != contacts_.end();) {
    const Contact& contact = it->second;
    if (clock_.now - std::max(contact.heard_at, contact.pinged_at) < kForgetAfter ||
        wanted(it->first)) {
      ++it;
    } else {
      watched_.erase(it->first);
      it = contacts_.erase(it);
    }
  }
}

}  // namespace chord
