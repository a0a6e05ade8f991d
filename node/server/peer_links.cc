#include "node/server/peer_links.h"

#include <deque>

#include "absl/strings/escaping.h"
#include "fmt/core.h"
#include "google/protobuf/arena.h"
#include "node/server/tls_socket.h"

namespace chord {
namespace {

using Size = uint32_t;

constexpr size_t kChunkBytes = 256 << 10;
constexpr size_t kKeptBytes = 16 << 10;
// Far above what the protocol's own windows allow, so only a stuck peer gets here.
constexpr size_t kMaxQueuedBytes = 768 << 20;

// Keeps a small buffer for next time.
void Empty(std::string& buffer) {
  buffer.clear();
  if (buffer.capacity() > kKeptBytes) buffer.shrink_to_fit();
}

// Quotes only another version's greeting. What else a stranger sends could be a value or a secret.
std::string ExplainGreeting(std::string_view said) {
  constexpr std::string_view kGreeting = PeerLinks::kGreeting;
  if (said.starts_with(kNodeNeedsTls)) return std::string(kOnlyOtherUsesTls);
  if (!said.starts_with(kGreeting.substr(0, kGreeting.rfind(' '))))
    return "it is not a ChordKV node";
  const auto quoted = [&](std::string_view line) {
    return absl::CEscape(std::string(line.substr(0, std::min(line.find('\n'), kGreeting.size()))));
  };
  return fmt::format("it says \"{}\", and this node speaks {}", quoted(said), quoted(kGreeting));
}

}  // namespace

class PeerLinks::Outbound : public std::enable_shared_from_this<Outbound> {
 public:
  Outbound(PeerLinks& links, std::string address) : links_(links), address_(std::move(address)) {}

  size_t queued_bytes() const {
    return full_bytes_ + open_.size() + (socket_ ? socket_->unsent() : 0);
  }

  void Connect() {
    const absl::StatusOr<Address> address = Address::Parse(address_);
    if (!address.ok()) return Break();
    links_.sockets_.Connect(*address, [self = shared_from_this(),
                                       host = address->host](std::shared_ptr<Socket> socket) {
      self->OnConnected(std::move(socket), host);
    });
  }

  void Send(const peer::Packet& packet) {
    const auto size = static_cast<Size>(packet.ByteSizeLong());
    if (open_.size() + size > kChunkBytes && !open_.empty()) {
      full_bytes_ += open_.size();
      full_.push_back(std::exchange(open_, {}));
    }
    open_.append(reinterpret_cast<const char*>(&size), sizeof(size)).append(size, '\0');
    static_cast<void>(packet.SerializeWithCachedSizesToArray(
        reinterpret_cast<uint8_t*>(open_.data() + open_.size() - size)));
    if (queued_bytes() > kMaxQueuedBytes) return Break();
    if (std::exchange(flush_due_, true)) return;
    links_.host_.loop.Defer([self = shared_from_this()] {
      self->flush_due_ = false;
      self->Flush();
    });
  }

 private:
  void OnConnected(std::shared_ptr<Socket> socket, const std::string& host) {
    if (broken_ || !socket) return Break();
    socket_ = std::move(socket);
    if (links_.tls_ != nullptr) {
      socket_ = WithTls(links_.host_.loop, socket_, *links_.tls_->current(),
                        {.expect = TlsSession::Expect::kNode,
                         .dialled_host = host,
                         .prefix = kTlsPrefix,
                         .on_refused = [this](std::string_view why) { Complain(why); }});
    }
    socket_->Start({.on_input =
                        [this](std::string_view bytes) {
                          if (!bytes.empty()) Complain(ExplainGreeting(bytes));
                          Break();
                        },
                    .on_sent = [this] { Flush(); },
                    .on_broken = [this] { Break(); }});
    socket_->AllowInput(true);
    Flush();
  }

  void Complain(std::string_view why) { links_.outbound_complaints_.Add(address_, why); }

  void Flush() {
    for (; socket_ && socket_->unsent() == 0 && !full_.empty(); full_.pop_front()) {
      full_bytes_ -= full_.front().size();
      socket_->Send(full_.front());
    }
    if (!socket_ || socket_->unsent() > 0 || open_.empty()) return;
    socket_->Send(open_);
    Empty(open_);
  }

  // The node hears of it in a later turn, since it may be the caller.
  void Break() {
    if (std::exchange(broken_, true)) return;
    if (socket_) std::exchange(socket_, nullptr)->Close();
    links_.host_.loop.Post([self = shared_from_this()] {
      if (Node* node = self->links_.host_.node()) node->OnLinkBroken(self->address_);
    });
    links_.outbound_.erase(address_);
  }

  PeerLinks& links_;
  const std::string address_;
  std::shared_ptr<Socket> socket_;
  std::deque<std::string> full_;
  size_t full_bytes_ = 0;
  std::string open_{kGreeting};
  bool flush_due_ = false;
  bool broken_ = false;
};

class PeerLinks::Inbound {
 public:
  Inbound(PeerLinks& links, std::shared_ptr<Socket> socket)
      : links_(links), socket_(std::move(socket)) {
    socket_->Start({.on_input =
                        [this](std::string_view bytes) {
                          if (bytes.empty() || !Take(bytes)) links_.inbound_.erase(this);
                        },
                    .on_sent = [] {},
                    .on_broken = [this] { links_.inbound_.erase(this); }});
    socket_->AllowInput(true);
  }
  Inbound(const Inbound&) = delete;
  Inbound& operator=(const Inbound&) = delete;
  ~Inbound() { socket_->Close(); }

 private:
  enum class Part { kGreeting, kSize, kPacket };

  // These return false if the link must end.
  bool Take(std::string_view bytes) {
    while (partial_.size() + bytes.size() >= wanted_) {
      std::string_view part = bytes.substr(0, wanted_ - partial_.size());
      bytes.remove_prefix(part.size());
      if (!partial_.empty()) part = partial_.append(part);
      if (!Handle(part)) return false;
      Empty(partial_);
    }
    if (!bytes.empty()) partial_.reserve(wanted_);
    partial_.append(bytes);
    return true;
  }

  bool Handle(std::string_view part) {
    if (next_ == Part::kSize) {
      std::memcpy(&wanted_, part.data(), sizeof(wanted_));
      next_ = Part::kPacket;
      return wanted_ <= kMaxMessageBytes;
    }
    wanted_ = sizeof(Size);
    if (std::exchange(next_, Part::kSize) == Part::kPacket) return Deliver(part);
    if (part == kGreeting) return true;
    links_.inbound_complaints_.Add(socket_->peer(), ExplainGreeting(part));
    std::string own(kGreeting);
    socket_->Send(own);
    return false;
  }

  bool Deliver(std::string_view bytes) {
    alignas(std::max_align_t) std::array<char, kKeptBytes> block;  // NOLINT(*-member-init)
    google::protobuf::Arena arena(block.data(), block.size());
    auto* packet = static_cast<peer::Packet*>(peer::Packet::default_instance().New(&arena));
    Node* node = links_.host_.node();
    if (node == nullptr || !packet->ParseFromArray(bytes.data(), static_cast<int>(bytes.size())))
      return false;
    node->Receive(*packet);
    return true;
  }

  PeerLinks& links_;
  const std::shared_ptr<Socket> socket_;
  Part next_ = Part::kGreeting;
  Size wanted_ = kGreeting.size();
  std::string partial_;
};

PeerLinks::PeerLinks(Host& host, Sockets& sockets, const TlsDir* tls)
    : host_(host), sockets_(sockets), tls_(tls) {}
PeerLinks::~PeerLinks() = default;

void PeerLinks::Send(const std::string& address, const peer::Packet& packet) {
  const auto [entry, is_new] = outbound_.try_emplace(address);
  if (is_new) entry->second = std::make_shared<Outbound>(*this, address);
  const std::shared_ptr<Outbound> link = entry->second;
  link->Send(packet);
  if (is_new) link->Connect();
}

size_t PeerLinks::Backlog(const std::string& address) const {
  const auto link = outbound_.find(address);
  return link == outbound_.end() ? 0 : link->second->queued_bytes();
}

void PeerLinks::Accept(std::shared_ptr<Socket> socket) {
  if (tls_ != nullptr) {
    const auto complain = [this, peer = socket->peer()](std::string_view why) {
      inbound_complaints_.Add(peer, why);
    };
    socket = WithTls(
        host_.loop, socket, *tls_->current(),
        {.expect = TlsSession::Expect::kNode, .prefix = kTlsPrefix, .on_refused = complain});
  }
  auto link = std::make_unique<Inbound>(*this, std::move(socket));
  Inbound* key = link.get();
  inbound_.emplace(key, std::move(link));
}

void PeerLinks::CloseInbound() { inbound_.clear(); }

}  // namespace chord
