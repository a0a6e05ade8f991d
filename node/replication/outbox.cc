#include "node/replication/outbox.h"

namespace chord {

peer::Replication& Outbox::OnceDurable(NodeId node, size_t bytes) {
  constexpr size_t kMessageBytes = 4 << 20;
  Gathering& gathering = gathering_[node];
  if (gathering.messages.empty() || gathering.last_bytes > kMessageBytes) {
    gathering.messages.emplace_back();
    gathering.last_bytes = 0;
  }
  gathering.last_bytes += bytes;
  return gathering.messages.back();
}

Outbox::Mail Outbox::Take(const Store& store) {
  for (auto& [to, gathering] : gathering_) {
    for (peer::Replication& message : gathering.messages) {
      gated_.push_back({store.written(), to, std::move(message)});
    }
  }
  gathering_.clear();

  Mail mail;
  for (; !gated_.empty() && gated_.front().lsn <= store.durable(); gated_.pop_front()) {
    mail.emplace_back(gated_.front().to, std::move(gated_.front().message));
  }
  for (auto& [to, message] : now_) mail.emplace_back(to, std::move(message));
  now_.clear();
  return mail;
}

}  // namespace chord
