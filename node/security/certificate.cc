#include "node/security/certificate.h"

#include <arpa/inet.h>
#include <openssl/pem.h>

#include <array>

#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"
#include "fmt/core.h"
#include "node/ring/basics.h"

namespace chord {
namespace {

std::string TextOf(const ASN1_STRING* text) {
  return {reinterpret_cast<const char*>(ASN1_STRING_get0_data(text)),
          static_cast<size_t>(ASN1_STRING_length(text))};
}

Owned<BIO> Reading(std::string_view text) {
  ERR_clear_error();
  return Owned<BIO>(
      BIO_new_mem_buf(text.empty() ? "" : text.data(), static_cast<int>(text.size())));
}

std::string Written(BIO& bio) {
  char* data = nullptr;
  const size_t size = BIO_get_mem_data(&bio, &data);
  return {data, size};
}

// OpenSSL would otherwise ask at the terminal.
int NoPassphrase(char*, int, int, void*) { return -1; }

}  // namespace

std::string UnitOf(Role role) {
  return role == Role::kNode    ? "chordkv-node"
         : role == Role::kAdmin ? "chordkv-admin"
                                : "chordkv-application";
}

Role RoleOf(const X509& certificate) {
  const X509_NAME* subject = X509_get_subject_name(&certificate);
  Role role = Role::kApplication;
  for (int i = -1; (i = X509_NAME_get_index_by_NID(subject, NID_organizationalUnitName, i)) >= 0;) {
    const std::string unit = TextOf(X509_NAME_ENTRY_get_data(X509_NAME_get_entry(subject, i)));
    if (unit == UnitOf(Role::kNode)) return Role::kNode;
    if (unit == UnitOf(Role::kAdmin)) role = Role::kAdmin;
  }
  return role;
}

std::vector<std::string> HostsOf(const X509& certificate) {
  const Owned<GENERAL_NAMES> names(static_cast<GENERAL_NAMES*>(
      X509_get_ext_d2i(&certificate, NID_subject_alt_name, nullptr, nullptr)));
  std::vector<std::string> hosts;
  for (int i = 0; i < sk_GENERAL_NAME_num(names.get()); ++i) {
    const GENERAL_NAME& name = *sk_GENERAL_NAME_value(names.get(), i);
    if (name.type == GEN_DNS) hosts.push_back(TextOf(name.d.dNSName));
    if (name.type != GEN_IPADD) continue;
    const std::string bytes = TextOf(name.d.iPAddress);
    if (bytes.size() != sizeof(in_addr) && bytes.size() != sizeof(in6_addr)) continue;
    std::array<char, INET6_ADDRSTRLEN> text{};
    hosts.emplace_back(inet_ntop(bytes.size() == sizeof(in_addr) ? AF_INET : AF_INET6, bytes.data(),
                                 text.data(), text.size()));
  }
  return hosts;
}

bool NamesHost(X509& certificate, const std::string& host) {
  constexpr int kNotAnAddress = -2;
  const int by_address = X509_check_ip_asc(&certificate, host.c_str(), 0);
  if (by_address != kNotAnAddress) return by_address == 1;
  return X509_check_host(&certificate, host.data(), host.size(),
                         X509_CHECK_FLAG_NEVER_CHECK_SUBJECT | X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS,
                         nullptr) == 1;
}

std::string ListHosts(const X509& certificate) {
  const std::vector<std::string> hosts = HostsOf(certificate);
  return hosts.empty() ? "no host" : absl::CEscape(absl::StrJoin(hosts, ", "));
}

absl::Time ExpiryOf(const X509& certificate) {
  std::tm time{};
  ASN1_TIME_to_tm(X509_get0_notAfter(&certificate), &time);
  return absl::FromTM(time, absl::UTCTimeZone());
}

std::string FormatDate(absl::Time time) {
  return absl::FormatTime("%Y-%m-%d %H:%M UTC", time, absl::UTCTimeZone());
}

absl::StatusOr<std::vector<Owned<X509>>> ParseCertificates(std::string_view pem,
                                                           const std::string& file) {
  const Owned<BIO> input = Reading(pem);
  std::vector<Owned<X509>> certificates;
  while (X509* next = PEM_read_bio_X509(input.get(), nullptr, NoPassphrase, nullptr)) {
    certificates.emplace_back(next);
  }
  const bool at_end = ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE;
  const std::string error = TakeOpenSslError();
  if (!at_end) {
    return absl::InvalidArgumentError(
        fmt::format("{} holds a certificate that is damaged or cut short ({})", file, error));
  }
  if (!certificates.empty()) return certificates;
  return absl::InvalidArgumentError(file + " holds no certificate in PEM form");
}

absl::StatusOr<Owned<EVP_PKEY>> ParseKey(std::string_view pem, const std::string& file) {
  Owned<EVP_PKEY> key(PEM_read_bio_PrivateKey(Reading(pem).get(), nullptr, NoPassphrase, nullptr));
  ERR_clear_error();
  if (key) return key;
  return absl::InvalidArgumentError(
      file + " holds no whole private key in PEM form, or one that needs a passphrase");
}

std::string ToPem(std::span<const Owned<X509>> certificates) {
  const Owned<BIO> output(BIO_new(BIO_s_mem()));
  for (const Owned<X509>& certificate : certificates) {
    CHORD_CHECK(PEM_write_bio_X509(output.get(), certificate.get()) == 1);
  }
  return Written(*output);
}

std::string ToPem(const EVP_PKEY& key) {
  const Owned<BIO> output(BIO_new(BIO_s_mem()));
  CHORD_CHECK(PEM_write_bio_PrivateKey(output.get(), &key, nullptr, nullptr, 0, nullptr, nullptr));
  return Written(*output);
}

}  // namespace chord
