// Reading and writing X.509 certificates and their keys, and what ChordKV finds in them.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "node/security/openssl.h"

namespace chord {

// What a certificate's holder may do. Each may do all that those before it may.
enum class Role : uint8_t { kApplication, kAdmin, kNode };

// The organizational unit (OU) that gives a certificate this role.
std::string UnitOf(Role role);
// Without any of those units, it is an application's.
Role RoleOf(const X509& certificate);

// The DNS names and IP addresses among its subject alternative names. Only they name a host.
std::vector<std::string> HostsOf(const X509& certificate);
bool NamesHost(X509& certificate, const std::string& host);
// For messages: "a, b", or "no host".
std::string ListHosts(const X509& certificate);

absl::Time ExpiryOf(const X509& certificate);
std::string FormatDate(absl::Time time);

// At least one. `file` is for messages, which never quote the text.
absl::StatusOr<std::vector<Owned<X509>>> ParseCertificates(std::string_view pem,
                                                           const std::string& file);
absl::StatusOr<Owned<EVP_PKEY>> ParseKey(std::string_view pem, const std::string& file);

std::string ToPem(std::span<const Owned<X509>> certificates);
std::string ToPem(const EVP_PKEY& key);

}  // namespace chord
