// What --tls-dir holds: the CAs to trust, and a certificate with its key.
#pragma once

#include <optional>
#include <string>

#include "node/security/certificate.h"
#include "node/security/reloaded.h"

namespace chord {

inline constexpr std::string_view kTrustFile = "ca.crt";
inline constexpr std::string_view kCertificateFile = "tls.crt";
inline constexpr std::string_view kKeyFile = "tls.key";

// One consistent reading of the three files. Thread-safe.
class Credentials {
 public:
  // These give null for an empty path, and InvalidArgument for files that could not work.
  static absl::StatusOr<std::shared_ptr<TlsDir>> OpenForClient(const std::filesystem::path& dir);
  // The certificate must also be a node's, be trusted by its own CAs, and name `host`.
  static absl::StatusOr<std::shared_ptr<TlsDir>> OpenForNode(const std::filesystem::path& dir,
                                                             const std::string& host);

  // For either end of a connection. It checks no certificate unless the connection asks it to.
  SSL_CTX& context() const { return *context_; }
  X509& certificate() const { return *SSL_CTX_get0_certificate(context_.get()); }

  const std::string& trust_pem() const { return trust_pem_; }
  const std::string& chain_pem() const { return chain_pem_; }
  const std::string& key_pem() const { return key_pem_; }

 private:
  static absl::StatusOr<std::shared_ptr<TlsDir>> Open(const std::filesystem::path& dir,
                                                      const std::optional<std::string>& node_host);
  absl::Status Load(const std::filesystem::path& dir, const std::vector<std::string>& contents);
  absl::Status CheckForNode(const std::filesystem::path& dir, const std::string& host) const;

  Owned<SSL_CTX> context_;
  std::string trust_pem_;
  std::string chain_pem_;
  std::string key_pem_;
};

// Sets up another library's context as a server that presents whichever certificate is current at
// each handshake, and asks for none. `tls` must outlive the context.
void ServeCurrentCertificate(SSL_CTX& context, TlsDir& tls);

}  // namespace chord
