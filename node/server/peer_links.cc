#include "node/server/peer_links.h"

#include <deque>

namespace chord {
namespace {

constexpr size_t kBundleBytes = 1 << 20;
// Far above what the protocol's own windows allow, so only a stuck peer gets here.
constexpr size_t kMaxQueuedBytes = 768 << 20;

}  // namespace

class PeerLinks::Outbound {
 public:
  // Each link gets a new channel, so that no backoff or old name lookup delays it.
  Outbound(PeerLinks& links, std::string address)
      : links_(links),
        address_(std::move(address)),
        stub_(peer::Peer::NewStub(OpenChannel(address_))),
        stream_(stub_->PrepareAsyncLink(&context_, &links.host_.loop.queue())) {
    stream_->StartCall(&on_started_);
  }

  size_t queued_bytes() const { return queued_bytes_; }

  void Send(peer::Packet packet) {
    const size_t bytes = packet.ByteSizeLong();
    queued_bytes_ += bytes;
    queue_.emplace_back(std::move(packet), bytes);
    if (queued_bytes_ > kMaxQueuedBytes) return Break();
    if (writing_ || std::exchange(write_deferred_, true)) return;
    links_.host_.loop.Defer([this] {
      write_deferred_ = false;
      Proceed();
    });
  }

 private:
  void Proceed() {
    if (writing_ || write_deferred_) return;
    if (broken_) {
      if (!reading_) stream_->Finish(&status_, &on_finished_);
      return;
    }
    if (queue_.empty()) return;
    peer::Bundle bundle;
    for (size_t bytes = 0; !queue_.empty() && bytes < kBundleBytes; queue_.pop_front()) {
      bytes += queue_.front().second;
      queued_bytes_ -= queue_.front().second;
      *bundle.add_packets() = std::move(queue_.front().first);
    }
    writing_ = true;
    stream_->Write(bundle, &on_written_);
  }

  // The node hears of it in a later turn, since it may be the caller.
  void Break() {
    if (std::exchange(broken_, true)) return;
    queue_.clear();
    context_.TryCancel();
    links_.outbound_.erase(address_);
    links_.host_.loop.Post([&host = links_.host_, address = address_] {
      if (Node* node = host.node()) node->OnLinkBroken(address);
    });
  }

  PeerLinks& links_;
  std::string address_;
  grpc::ClientContext context_;
  std::unique_ptr<peer::Peer::Stub> stub_;
  std::unique_ptr<grpc::ClientAsyncReaderWriter<peer::Bundle, peer::Bundle>> stream_;
  std::deque<std::pair<peer::Packet, size_t>> queue_;
  size_t queued_bytes_ = 0;
  bool writing_ = true;  // Or starting.
  bool reading_ = false;
  bool write_deferred_ = false;
  bool broken_ = false;
  peer::Bundle unused_;
  grpc::Status status_;

  Completion on_started_ = [this](bool ok) {
    reading_ = ok;
    if (ok) stream_->Read(&unused_, &on_read_);
    on_written_(ok);
  };
  Completion on_written_ = [this](bool ok) {
    writing_ = false;
    if (!ok) Break();
    Proceed();
  };
  Completion on_read_ = [this](bool) {
    reading_ = false;
    Break();
    Proceed();
  };
  Completion on_finished_ = [this](bool) { delete this; };
};

class PeerLinks::Inbound {
 public:
  explicit Inbound(PeerLinks& links) : links_(links), stream_(&context_) {
    grpc::ServerCompletionQueue* queue = &links.host_.loop.queue();
    links.service_.RequestLink(&context_, &stream_, queue, queue, &on_accepted_);
  }

  void Cancel() { context_.TryCancel(); }

 private:
  PeerLinks& links_;
  grpc::ServerContext context_;
  grpc::ServerAsyncReaderWriter<peer::Bundle, peer::Bundle> stream_;
  peer::Bundle bundle_;

  Completion on_accepted_ = [this](bool ok) {
    if (!ok) return on_finished_(false);
    new Inbound(links_);
    links_.inbound_.insert(this);
    stream_.Read(&bundle_, &on_read_);
  };
  Completion on_read_ = [this](bool ok) {
    if (!ok || links_.host_.node() == nullptr) {
      links_.inbound_.erase(this);
      return stream_.Finish(grpc::Status::OK, &on_finished_);
    }
    for (const peer::Packet& packet : bundle_.packets()) {
      if (Node* node = links_.host_.node()) node->Receive(packet);
    }
    bundle_ = {};  // Or it would keep the memory of the largest message for good.
    stream_.Read(&bundle_, &on_read_);
  };
  Completion on_finished_ = [this](bool) { delete this; };
};

PeerLinks::PeerLinks(Host& host, peer::Peer::AsyncService& service)
    : host_(host), service_(service) {
  new Inbound(*this);
}

void PeerLinks::Send(const std::string& address, peer::Packet packet) {
  Outbound*& link = outbound_[address];
  if (link == nullptr) link = new Outbound(*this, address);
  link->Send(std::move(packet));
}

size_t PeerLinks::Backlog(const std::string& address) const {
  const auto link = outbound_.find(address);
  return link == outbound_.end() ? 0 : link->second->queued_bytes();
}

void PeerLinks::Close() {
  for (Inbound* link : inbound_) link->Cancel();
}

}  // namespace chord
