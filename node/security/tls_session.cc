#include "node/security/tls_session.h"

#include <array>

#include "fmt/core.h"
#include "node/ring/basics.h"
#include "node/security/credentials.h"

namespace chord {
namespace {

std::string ExplainDistrust(int error) {
  switch (error) {
    case X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT:
    case X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT_LOCALLY:
    case X509_V_ERR_UNABLE_TO_VERIFY_LEAF_SIGNATURE:
    case X509_V_ERR_SELF_SIGNED_CERT_IN_CHAIN:
    case X509_V_ERR_DEPTH_ZERO_SELF_SIGNED_CERT:
      return "its certificate is from a CA that is not in ca.crt here";
    case X509_V_ERR_INVALID_PURPOSE:
      return "its certificate is not a node's";
    default:
      return fmt::format("its certificate is not valid ({})", X509_verify_cert_error_string(error));
  }
}

}  // namespace

TlsSession::TlsSession(const Credentials& credentials, Expect expect, std::string host)
    : expect_(expect), host_(std::move(host)), ssl_(SSL_new(&credentials.context())) {
  CHORD_CHECK(ssl_ != nullptr);
  BIO* bio = NewBio();
  SSL_set_bio(ssl_, bio, bio);
  SSL_set_app_data(ssl_, this);
  if (expect != Expect::kNothing) {
    SSL_set_verify(ssl_, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, Verify);
  }
  host_.empty() ? SSL_set_accept_state(ssl_) : SSL_set_connect_state(ssl_);
}

TlsSession::~TlsSession() { SSL_free(ssl_); }

// Unlike OpenSSL's memory BIO, it adds no copy, and keeps no buffer between calls.
BIO* TlsSession::NewBio() {
  static const BIO_METHOD* const method = [] {
    BIO_METHOD* made = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "TlsSession");
    BIO_meth_set_read_ex(made, [](BIO* bio, char* data, size_t room, size_t* size) {
      std::string_view& input = static_cast<TlsSession*>(BIO_get_data(bio))->input_;
      *size = input.copy(data, room);
      input.remove_prefix(*size);
      BIO_clear_retry_flags(bio);
      if (*size == 0) BIO_set_retry_read(bio);
      return *size == 0 ? 0 : 1;
    });
    BIO_meth_set_write_ex(made, [](BIO* bio, const char* data, size_t size, size_t* written) {
      static_cast<TlsSession*>(BIO_get_data(bio))->output_->append(data, *written = size);
      return 1;
    });
    BIO_meth_set_ctrl(
        made, [](BIO*, int command, auto, void*) { return command == BIO_CTRL_FLUSH ? 1L : 0L; });
    return made;
  }();
  BIO* bio = BIO_new(method);
  CHORD_CHECK(bio != nullptr);
  BIO_set_data(bio, this);
  BIO_set_init(bio, 1);
  return bio;
}

int TlsSession::Verify(int trusted, X509_STORE_CTX* chain) {
  const auto* ssl =
      static_cast<SSL*>(X509_STORE_CTX_get_ex_data(chain, SSL_get_ex_data_X509_STORE_CTX_idx()));
  TlsSession& self = *static_cast<TlsSession*>(SSL_get_app_data(ssl));
  if (trusted == 0) {
    self.objection_ = ExplainDistrust(X509_STORE_CTX_get_error(chain));
    return 0;
  }
  if (X509_STORE_CTX_get_error_depth(chain) > 0) return 1;
  X509& certificate = *X509_STORE_CTX_get0_cert(chain);
  if (self.expect_ == Expect::kNode && RoleOf(certificate) != Role::kNode) {
    self.objection_ = ExplainDistrust(X509_V_ERR_INVALID_PURPOSE);
  } else if (!self.host_.empty() && !NamesHost(certificate, self.host_)) {
    self.objection_ =
        fmt::format("its certificate names {}, not {}", ListHosts(certificate), self.host_);
  } else {
    return 1;
  }
  X509_STORE_CTX_set_error(chain, X509_V_ERR_CERT_REJECTED);
  return 0;
}

absl::Status TlsSession::Receive(std::string_view wire, std::string& plain, std::string& reply) {
  input_ = wire;
  output_ = &reply;
  ERR_clear_error();
  std::array<char, SSL3_RT_MAX_PLAIN_LENGTH> record;  // NOLINT(*-member-init)
  int result = established_ ? 1 : SSL_do_handshake(ssl_);
  established_ = result == 1;
  while (result > 0 && (result = SSL_read(ssl_, record.data(), record.size())) > 0) {
    plain.append(record.data(), result);
  }
  const int error = SSL_get_error(ssl_, result);
  ended_ = error == SSL_ERROR_ZERO_RETURN;
  if (ended_ || error == SSL_ERROR_WANT_READ) return absl::OkStatus();
  return absl::UnauthenticatedError(Explain());
}

std::string TlsSession::Explain() {
  const int reason = ERR_GET_REASON(ERR_peek_error());
  std::string error = TakeOpenSslError();
  if (!objection_.empty()) return objection_;
  switch (reason) {
    case SSL_R_WRONG_VERSION_NUMBER:
    case SSL_R_PACKET_LENGTH_TOO_LONG:
      return established_ ? error : std::string(kOtherLacksTls);
    case SSL_R_PEER_DID_NOT_RETURN_A_CERTIFICATE:
      return "it has no certificate";
    case SSL_R_TLSV1_ALERT_UNKNOWN_CA:
      return "its ca.crt lacks the CA of the certificate here";
    case SSL_R_SSLV3_ALERT_CERTIFICATE_EXPIRED:
      return "by its clock, the certificate here has expired";
    case SSL_R_SSLV3_ALERT_BAD_CERTIFICATE:
    case SSL_R_SSLV3_ALERT_UNSUPPORTED_CERTIFICATE:
      return "it refuses the certificate here, and its log says why";
    default:
      return error;
  }
}

bool TlsSession::Send(std::string_view plain, std::string& wire) {
  constexpr size_t kRecordOverhead = 32;
  wire.reserve(wire.size() + plain.size() +
               kRecordOverhead * (1 + plain.size() / SSL3_RT_MAX_PLAIN_LENGTH));
  output_ = &wire;
  size_t written = 0;
  if (SSL_write_ex(ssl_, plain.data(), plain.size(), &written) == 1) return true;
  ERR_clear_error();
  return false;
}

void TlsSession::Close(std::string& wire) {
  output_ = &wire;
  SSL_shutdown(ssl_);
  ERR_clear_error();
}

}  // namespace chord
