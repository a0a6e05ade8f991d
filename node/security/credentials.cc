#include "node/security/credentials.h"

#include "fmt/core.h"
#include "node/ring/basics.h"

namespace chord {
namespace {

namespace fs = std::filesystem;

// No session is resumed, so every connection is checked against the files as they are now.
void Configure(SSL_CTX& context) {
  constexpr int kMostChainBytes = 32 << 10;
  SSL_CTX_set_min_proto_version(&context, TLS1_2_VERSION);
  CHORD_CHECK(SSL_CTX_set_cipher_list(&context, "ECDHE+AESGCM:ECDHE+CHACHA20") == 1);
  SSL_CTX_set_options(&context, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET);
  SSL_CTX_set_session_cache_mode(&context, SSL_SESS_CACHE_OFF);
  SSL_CTX_set_num_tickets(&context, 0);
  SSL_CTX_set_mode(&context, SSL_MODE_RELEASE_BUFFERS | SSL_MODE_NO_AUTO_CHAIN);
  SSL_CTX_set_max_cert_list(&context, kMostChainBytes);
}

STACK_OF(X509) * IntermediatesOf(SSL_CTX& context) {
  STACK_OF(X509)* chain = nullptr;
  SSL_CTX_get0_chain_certs(&context, static_cast<void*>(&chain));
  return chain;
}

absl::Status CheckDates(const X509& certificate, const std::string& file) {
  if (X509_cmp_current_time(X509_get0_notBefore(&certificate)) > 0) {
    return absl::InvalidArgumentError(file + " isn't valid yet; check this machine's clock");
  }
  if (X509_cmp_current_time(X509_get0_notAfter(&certificate)) > 0) return absl::OkStatus();
  return absl::InvalidArgumentError(
      fmt::format("{} expired on {}; `chord certs DIR --renew` renews it", file,
                  FormatDate(ExpiryOf(certificate))));
}

}  // namespace

absl::StatusOr<std::shared_ptr<TlsDir>> Credentials::OpenForClient(const fs::path& dir) {
  return Open(dir, std::nullopt);
}

absl::StatusOr<std::shared_ptr<TlsDir>> Credentials::OpenForNode(const fs::path& dir,
                                                                 const std::string& host) {
  return Open(dir, host);
}

absl::StatusOr<std::shared_ptr<TlsDir>> Credentials::Open(
    const fs::path& dir, const std::optional<std::string>& node_host) {
  if (dir.empty()) return nullptr;
  if (std::error_code error; !fs::exists(dir / kCertificateFile, error) && !error) {
    return absl::InvalidArgumentError(fmt::format(
        "there is no {}; a TLS directory is one that `chord certs DIR` makes, such as DIR/{}",
        (dir / kCertificateFile).string(), node_host ? "node" : "client"));
  }
  return TlsDir::Open(
      {dir / kTrustFile, dir / kCertificateFile, dir / kKeyFile},
      [dir, node_host](const std::vector<std::string>& contents) -> absl::StatusOr<Credentials> {
        Credentials credentials;
        absl::Status status = credentials.Load(dir, contents);
        if (status.ok() && node_host) status = credentials.CheckForNode(dir, *node_host);
        if (!status.ok()) return status;
        return credentials;
      });
}

absl::Status Credentials::Load(const fs::path& dir, const std::vector<std::string>& contents) {
  const std::string file = dir / kCertificateFile;
  const auto trusted = ParseCertificates(contents[0], dir / kTrustFile);
  if (!trusted.ok()) return trusted.status();
  const auto chain = ParseCertificates(contents[1], file);
  if (!chain.ok()) return chain.status();
  const auto key = ParseKey(contents[2], dir / kKeyFile);
  if (!key.ok()) return key.status();
  if (X509_check_private_key(chain->front().get(), key->get()) != 1) {
    ERR_clear_error();
    return absl::InvalidArgumentError(
        fmt::format("{} doesn't match {}; copy the two together", (dir / kKeyFile).string(), file));
  }

  context_.reset(SSL_CTX_new(TLS_method()));
  CHORD_CHECK(context_ != nullptr);
  SSL_CTX* context = context_.get();
  Configure(*context);
  bool ok = SSL_CTX_use_cert_and_key(context, chain->front().get(), key->get(), nullptr, 1) == 1;
  for (const Owned<X509>& intermediate : std::span(*chain).subspan(1)) {
    ok = ok && SSL_CTX_add1_chain_cert(context, intermediate.get()) == 1;
  }
  for (const Owned<X509>& authority : *trusted) {
    ok = ok && X509_STORE_add_cert(SSL_CTX_get_cert_store(context), authority.get()) == 1;
  }
  if (!ok) {
    return absl::InvalidArgumentError(fmt::format("can't use {}: {}", file, TakeOpenSslError()));
  }
  trust_pem_ = ToPem(*trusted);
  chain_pem_ = ToPem(*chain);
  key_pem_ = ToPem(**key);
  return CheckDates(certificate(), file);
}

absl::Status Credentials::CheckForNode(const fs::path& dir, const std::string& host) const {
  const std::string file = dir / kCertificateFile;
  if (RoleOf(certificate()) != Role::kNode) {
    return absl::InvalidArgumentError(
        fmt::format("{} is a client's certificate, and a node needs a node's (with OU={}), such as "
                    "the one that `chord certs DIR --hosts {}` puts in DIR/node",
                    file, UnitOf(Role::kNode), host));
  }
  // A node both dials and is dialled.
  for (const int purpose : {X509_PURPOSE_SSL_SERVER, X509_PURPOSE_SSL_CLIENT}) {
    const Owned<X509_STORE_CTX> check(X509_STORE_CTX_new());
    CHORD_CHECK(X509_STORE_CTX_init(check.get(), SSL_CTX_get_cert_store(&context()), &certificate(),
                                    IntermediatesOf(context())) == 1);
    X509_STORE_CTX_set_purpose(check.get(), purpose);
    if (X509_verify_cert(check.get()) == 1) continue;
    ERR_clear_error();
    return absl::InvalidArgumentError(
        fmt::format("no CA in {} vouches for {} as both a server and a client ({})",
                    (dir / kTrustFile).string(), file,
                    X509_verify_cert_error_string(X509_STORE_CTX_get_error(check.get()))));
  }
  if (NamesHost(certificate(), host)) return absl::OkStatus();
  return absl::InvalidArgumentError(
      fmt::format("{0} names {1}, but others dial this node as {2}; change --advertise, or add the "
                  "host with `chord certs DIR --hosts {2}`",
                  file, ListHosts(certificate()), host));
}

void ServeCurrentCertificate(SSL_CTX& context, TlsDir& tls) {
  Configure(context);
  SSL_CTX_set_cert_cb(
      &context,
      [](SSL* ssl, void* source) {
        const std::shared_ptr<const Credentials> now = static_cast<TlsDir*>(source)->current();
        return SSL_use_cert_and_key(ssl, &now->certificate(),
                                    SSL_CTX_get0_privatekey(&now->context()),
                                    IntermediatesOf(now->context()), 1);
      },
      &tls);
}

}  // namespace chord
