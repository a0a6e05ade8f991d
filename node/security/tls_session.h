#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "node/security/reloaded.h"

struct ssl_st;
struct bio_st;
struct x509_store_ctx_st;

namespace chord {

// The first byte that a TLS client sends.
inline constexpr char kTlsHandshakeByte = 0x16;
// What a node says, in the clear, before it hangs up on a caller that has it wrong.
inline constexpr std::string_view kNodeNeedsTls = "ChordKV needs TLS here\n";
inline constexpr std::string_view kNodeLacksTls = "ChordKV has no TLS here\n";
// The two cases, as the end that meets them puts it.
inline constexpr std::string_view kOnlyOtherUsesTls = "it uses TLS, and there is no --tls-dir here";
inline constexpr std::string_view kOtherLacksTls = "it doesn't use TLS, and --tls-dir is set here";

// One end of a TLS connection, without its socket. Calls append to their output strings.
class TlsSession {
 public:
  // What the other end must show.
  enum class Expect : uint8_t { kNothing, kCertificate, kNode };

  // With a host, it is the end that dials, and the other's certificate must name that host.
  TlsSession(const Credentials& credentials, Expect expect, std::string host = {});
  TlsSession(const TlsSession&) = delete;
  TlsSession& operator=(const TlsSession&) = delete;
  ~TlsSession();

  // Takes all of `wire`; the end that dials begins with none. After an error, which says what is
  // wrong with the other end ("it"), only `reply` remains to be sent.
  absl::Status Receive(std::string_view wire, std::string& plain, std::string& reply);
  // Once it is established. Returns false if the connection has failed.
  bool Send(std::string_view plain, std::string& wire);
  void Close(std::string& wire);

  bool established() const { return established_; }
  // The other end has said that it will send no more.
  bool ended() const { return ended_; }

 private:
  bio_st* NewBio();
  static int Verify(int trusted, x509_store_ctx_st* chain);
  std::string Explain();

  const Expect expect_;
  const std::string host_;
  ssl_st* const ssl_;
  std::string_view input_;
  std::string* output_ = nullptr;
  std::string objection_;
  bool established_ = false;
  bool ended_ = false;
};

}  // namespace chord
