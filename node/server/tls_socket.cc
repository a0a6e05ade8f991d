#include "node/server/tls_socket.h"

namespace chord {
namespace {

constexpr size_t kMostHandshakeBytes = 64 << 10;

class TlsSocket final : public Socket, public std::enable_shared_from_this<TlsSocket> {
 public:
  TlsSocket(EventLoop& loop, std::shared_ptr<Socket> inner, const Credentials& credentials,
            TlsSocketOptions options)
      : loop_(loop),
        inner_(std::move(inner)),
        options_(std::move(options)),
        session_(credentials, options_.expect, options_.dialled_host) {}

  void Start(Callbacks callbacks) override {
    callbacks_ = std::move(callbacks);
    // A callback may drop the last reference to this socket, so each call holds one of its own.
    inner_->Start({.on_input = [this](std::string_view wire) { shared_from_this()->OnInput(wire); },
                   .on_sent = [this] { shared_from_this()->OnSent(); },
                   .on_broken = [this] { shared_from_this()->Break(); }});
    loop_.After(kHandshakeTimeout, [weak = weak_from_this()] {
      if (const auto self = weak.lock(); self && !self->session_.established()) self->Break();
    });
    if (options_.dialled_host.empty()) return;
    wire_ = options_.prefix;
    std::string none;
    // A failure here shows as a handshake that never ends.
    session_.Receive({}, none, wire_).IgnoreError();
    Flush();
  }

  void AllowInput(bool allowed) override { inner_->AllowInput(allowed && !input_ended_); }

  void Send(std::string& bytes) override {
    if (!session_.established()) {
      early_ = std::move(bytes);
    } else if (session_.Send(bytes, wire_)) {
      Flush();
    } else {
      early_ = std::move(bytes);
      loop_.Post([self = shared_from_this()] { self->Break(); });
    }
  }

  size_t unsent() const override { return early_.size() + wire_.size() + inner_->unsent(); }
  const std::string& peer() const override { return inner_->peer(); }

  void Close() override {
    if (session_.established() && !done_) session_.Close(wire_);
    done_ = true;
    Flush();
    inner_->Close();
  }

 private:
  void OnInput(std::string_view wire) {
    if (done_ || input_ended_) return;
    if (wire.empty()) return session_.established() ? EndInput() : Break();
    const bool was_established = session_.established();
    if (!was_established && options_.dialled_host.empty() && !PassStart(wire)) return Break();
    if (!was_established) handshake_bytes_ += wire.size();

    // One buffer for all sockets, so that an idle one has none.
    thread_local std::string plain;
    plain.clear();
    const absl::Status status = session_.Receive(wire, plain, wire_);
    Flush();
    if (!status.ok()) {
      options_.on_refused(std::string(status.message()));
      return Break();
    }
    // Only TLS's own replies ever wait in `wire_`.
    if (std::max(session_.established() ? 0 : handshake_bytes_, wire_.size()) > kMostHandshakeBytes)
      return Break();

    if (!was_established && session_.established() && !early_.empty()) {
      std::string early = std::exchange(early_, {});
      Send(early);
      OnSent();
    }
    if (!done_ && !plain.empty()) callbacks_.on_input(plain);
    if (!done_ && session_.ended()) EndInput();
  }

  // Skips the prefix. Returns false if what follows it is not TLS.
  bool PassStart(std::string_view& wire) {
    if (handshake_bytes_ > options_.prefix.size()) return true;
    const size_t skipped = std::min(wire.size(), options_.prefix.size() - handshake_bytes_);
    handshake_bytes_ += skipped;
    wire.remove_prefix(skipped);
    if (wire.empty() || wire.front() == kTlsHandshakeByte) return true;
    wire_ = options_.plain_refusal;
    options_.on_refused(kOtherLacksTls);
    return false;
  }

  void EndInput() {
    input_ended_ = true;
    inner_->AllowInput(false);
    callbacks_.on_input({});
  }

  void OnSent() {
    Flush();
    if (!done_ && unsent() == 0) callbacks_.on_sent();
  }

  void Flush() {
    if (wire_.empty() || inner_->unsent() > 0) return;
    std::string wire = std::exchange(wire_, {});
    inner_->Send(wire);
  }

  void Break() {
    if (!std::exchange(done_, true)) callbacks_.on_broken();
  }

  EventLoop& loop_;
  const std::shared_ptr<Socket> inner_;
  const TlsSocketOptions options_;
  TlsSession session_;
  Callbacks callbacks_;
  std::string early_;  // Not yet encrypted.
  std::string wire_;   // Not yet given to the inner socket.
  size_t handshake_bytes_ = 0;
  bool input_ended_ = false;
  bool done_ = false;  // Closed or broken.
};

}  // namespace

std::shared_ptr<Socket> WithTls(EventLoop& loop, std::shared_ptr<Socket> inner,
                                const Credentials& credentials, TlsSocketOptions options) {
  return std::make_shared<TlsSocket>(loop, std::move(inner), credentials, std::move(options));
}

}  // namespace chord
