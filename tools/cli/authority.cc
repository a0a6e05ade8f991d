#include "tools/cli/authority.h"

#include <arpa/inet.h>

#include <array>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "fmt/core.h"
#include "node/ring/basics.h"

namespace chord {
namespace {

constexpr int kAuthorityDays = 20 * 365;

std::optional<std::string> AsIpAddress(const std::string& host) {
  for (const int family : {AF_INET, AF_INET6}) {
    in6_addr address{};
    std::array<char, INET6_ADDRSTRLEN> text{};
    if (inet_pton(family, host.c_str(), &address) == 1)
      return inet_ntop(family, &address, text.data(), text.size());
  }
  return std::nullopt;
}

bool IsHostName(const std::string& host) {
  constexpr size_t kLongestName = 253;
  constexpr size_t kLongestLabel = 63;
  const std::vector<std::string> labels = absl::StrSplit(absl::StripPrefix(host, "*."), '.');
  const auto is_label = [](const std::string& label) {
    return !label.empty() && label.size() <= kLongestLabel &&
           std::ranges::all_of(
               label, [](char c) { return absl::ascii_isalnum(c) || c == '-' || c == '_'; });
  };
  return host.size() <= kLongestName && std::ranges::all_of(labels, is_label) &&
         !std::ranges::all_of(labels.back(), absl::ascii_isdigit);
}

void AddToSubject(X509& certificate, const char* field, const std::string& text) {
  CHORD_CHECK(X509_NAME_add_entry_by_txt(X509_get_subject_name(&certificate), field, MBSTRING_UTF8,
                                         reinterpret_cast<const unsigned char*>(text.c_str()), -1,
                                         -1, 0) == 1);
}

Owned<X509> NewCertificate(EVP_PKEY& key, int days) {
  constexpr int kSerialBits = 127;
  Owned<X509> made(X509_new());
  const Owned<BIGNUM> serial(BN_new());
  // It begins a day early, for machines whose clocks are behind.
  CHORD_CHECK(X509_set_version(made.get(), X509_VERSION_3) && X509_set_pubkey(made.get(), &key) &&
              BN_rand(serial.get(), kSerialBits, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY) &&
              BN_to_ASN1_INTEGER(serial.get(), X509_get_serialNumber(made.get())) &&
              X509_time_adj_ex(X509_getm_notBefore(made.get()), -1, 0, nullptr) &&
              X509_time_adj_ex(X509_getm_notAfter(made.get()), days, 0, nullptr));
  AddToSubject(*made, "O", "ChordKV");
  return made;
}

using Extensions = std::vector<std::pair<int, std::string>>;

bool Sign(X509& certificate, Extensions extensions, X509& issuer, EVP_PKEY& issuer_key) {
  X509V3_CTX context{};
  X509V3_set_ctx(&context, &issuer, &certificate, nullptr, nullptr, 0);
  extensions.emplace_back(NID_subject_key_identifier, "hash");
  if (&issuer != &certificate) extensions.emplace_back(NID_authority_key_identifier, "keyid");
  for (const auto& [id, value] : extensions) {
    const Owned<X509_EXTENSION> extension(
        X509V3_EXT_nconf_nid(nullptr, &context, id, value.c_str()));
    if (!extension || X509_add_ext(&certificate, extension.get(), -1) != 1) return false;
  }
  return X509_set_issuer_name(&certificate, X509_get_subject_name(&issuer)) == 1 &&
         X509_sign(&certificate, &issuer_key, EVP_sha256()) > 0;
}

}  // namespace

Owned<EVP_PKEY> NewKey() {
  Owned<EVP_PKEY> key(EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256"));
  CHORD_CHECK(key != nullptr);
  return key;
}

absl::StatusOr<std::string> CanonicalHost(std::string host) {
  absl::StripAsciiWhitespace(&host);
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  const std::optional<std::string> address = AsIpAddress(host);
  if (address == "0.0.0.0" || address == "::") {
    return absl::InvalidArgumentError(
        fmt::format("nobody dials {}; give the hosts that the nodes advertise", host));
  }
  if (address) return *address;
  if (IsHostName(host)) return absl::AsciiStrToLower(host);
  return absl::InvalidArgumentError(
      fmt::format("'{}' is not a host name or an IP address; give each host without a port",
                  absl::CHexEscape(host)));
}

Authority Authority::Create() {
  Owned<EVP_PKEY> key = NewKey();
  Owned<X509> made = NewCertificate(*key, kAuthorityDays);
  // A name of its own, so that it isn't taken for another in a bundle.
  const auto* serial = ASN1_STRING_get0_data(X509_get0_serialNumber(made.get()));
  AddToSubject(*made, "CN",
               "ChordKV CA " + absl::BytesToHexString({reinterpret_cast<const char*>(serial), 6}));
  CHORD_CHECK(Sign(*made,
                   {{NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
                    {NID_key_usage, "critical,keyCertSign,cRLSign"}},
                   *made, *key));
  return {std::move(made), std::move(key)};
}

absl::StatusOr<Owned<X509>> Authority::Issue(const Holder& holder, EVP_PKEY& holder_key,
                                             int days) const {
  Owned<X509> made = NewCertificate(holder_key, days);
  if (ExpiryOf(*certificate) < ExpiryOf(*made))
    X509_set1_notAfter(made.get(), X509_get0_notAfter(certificate.get()));
  AddToSubject(*made, "OU", UnitOf(holder.role));
  AddToSubject(*made, "CN", holder.name);
  Extensions extensions = {
      {NID_basic_constraints, "critical,CA:FALSE"},
      {NID_key_usage, "critical,digitalSignature"},
      {NID_ext_key_usage, holder.role == Role::kNode ? "serverAuth,clientAuth" : "clientAuth"}};
  std::vector<std::string> names;
  names.reserve(holder.hosts.size());
  for (const std::string& host : holder.hosts)
    names.push_back((AsIpAddress(host) ? "IP:" : "DNS:") + host);
  if (!names.empty()) extensions.emplace_back(NID_subject_alt_name, absl::StrJoin(names, ","));
  if (Sign(*made, extensions, *certificate, *key)) return made;
  return absl::InvalidArgumentError(
      fmt::format("can't sign a certificate for {}: {}", holder.name, TakeOpenSslError()));
}

}  // namespace chord
