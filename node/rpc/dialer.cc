#include "node/rpc/dialer.h"

#include <netdb.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>

#include "absl/cleanup/cleanup.h"
#include "absl/time/clock.h"
#include "fmt/core.h"
#include "grpcpp/security/credentials.h"
#include "node/rpc/address.h"
#include "node/security/credentials.h"
#include "node/security/tls_session.h"

namespace chord {
namespace {

constexpr std::chrono::seconds kProbeTime{1};
constexpr std::string_view kHttp2Preface = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";

// A blocking socket on which each call waits for kProbeTime at most, or -1.
int Connect(const Address& address) {
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* list = nullptr;
  if (getaddrinfo(address.host.c_str(), std::to_string(address.port).c_str(), &hints, &list) != 0)
    return -1;
  const absl::Cleanup free_list = [list] { freeaddrinfo(list); };
  for (const addrinfo* entry = list; entry != nullptr; entry = entry->ai_next) {
    const int fd = socket(entry->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0) continue;
    const timeval timeout{.tv_sec = kProbeTime.count()};
    for (const int option : {SO_SNDTIMEO, SO_RCVTIMEO})
      setsockopt(fd, SOL_SOCKET, option, &timeout, sizeof(timeout));
    if (connect(fd, entry->ai_addr, entry->ai_addrlen) == 0) return fd;
    close(fd);
  }
  return -1;
}

// Returns what came next: empty if the other end hung up, and nothing if it is silent.
std::optional<std::string> Exchange(int fd, std::string_view request) {
  send(fd, request.data(), request.size(), MSG_NOSIGNAL);
  std::array<char, 16 << 10> buffer{};
  const ssize_t size = recv(fd, buffer.data(), buffer.size(), 0);
  if (size < 0 && errno != ECONNRESET) return std::nullopt;
  return std::string(buffer.data(), std::max<ssize_t>(size, 0));
}

std::string TryHandshake(int fd, const std::string& host, const Credentials& credentials) {
  TlsSession session(credentials, TlsSession::Expect::kCertificate, host);
  const Time deadline = MonotonicNow() + kProbeTime;
  for (std::optional<std::string> input = ""; input && MonotonicNow() < deadline;) {
    std::string plain;
    std::string reply;
    const absl::Status status = session.Receive(*input, plain, reply);
    if (!status.ok() || !plain.empty()) return std::string(status.message());
    input = Exchange(fd, reply);
    if (input != "") continue;
    // A node speaks first to a client that it accepts, and hangs up on others without a word.
    if (!session.established()) break;
    const absl::Time expiry = ExpiryOf(credentials.certificate());
    return expiry < absl::Now() ? "the certificate here expired on " + FormatDate(expiry)
                                : "it refuses the certificate here; is the CA in its ca.crt?";
  }
  return "";
}

// Empty if there is none, or it can't tell.
std::string FindMismatch(const std::string& text, const std::shared_ptr<TlsDir>& tls) {
  const absl::StatusOr<Address> address = Address::Parse(text);
  const int fd = address.ok() ? Connect(*address) : -1;
  if (fd < 0) return "";
  const absl::Cleanup hang_up = [fd] { close(fd); };
  if (tls) return TryHandshake(fd, address->host, *tls->current());
  return Exchange(fd, kHttp2Preface) == kNodeNeedsTls ? std::string(kOnlyOtherUsesTls) : "";
}

}  // namespace

std::shared_ptr<grpc::Channel> Dialer::Open(const std::string& address) {
  if (!tls_) return OpenChannel(address);
  tls_->Reload().IgnoreError();
  const std::shared_ptr<const Credentials> now = tls_->current();
  return OpenChannel(address, grpc::SslCredentials({.pem_root_certs = now->trust_pem(),
                                                    .pem_private_key = now->key_pem(),
                                                    .pem_cert_chain = now->chain_pem()}));
}

Dialer::Failure Dialer::Explain(const std::string& address, const grpc::Status& status) {
  const std::string cause = status.ok() ? "it is stopping" : status.error_message();
  const std::string mismatch = cause.starts_with("failed to connect") ? MismatchAt(address) : "";
  return {absl::UnavailableError(fmt::format("can't reach a node at {} ({})", address,
                                             mismatch.empty() ? cause : mismatch)),
          !mismatch.empty()};
}

bool Dialer::Mismatched(const std::string& address) {
  const std::lock_guard lock(mutex_);
  return !probes_[address].Finding().empty();
}

std::string Dialer::MismatchAt(const std::string& address) {
  const std::lock_guard lock(mutex_);
  Probe& probe = probes_[address];
  if (!probe.running() && MonotonicNow() >= probe.started + kProbeTime)
    probe = {MonotonicNow(), std::async(std::launch::async, FindMismatch, address, tls_)};
  return probe.Finding();
}

bool Dialer::Probe::running() const {
  return mismatch.valid() && mismatch.wait_for(Duration()) != std::future_status::ready;
}

std::string Dialer::Probe::Finding() const {
  return mismatch.valid() && !running() && MonotonicNow() < started + kProbeTime ? mismatch.get()
                                                                                 : "";
}

}  // namespace chord
