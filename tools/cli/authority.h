#pragma once

#include <string>
#include <vector>

#include "node/security/certificate.h"

namespace chord {

// Whom a certificate is for.
struct Holder {
  std::string name;
  Role role = Role::kApplication;
  std::vector<std::string> hosts;  // For a node.
};

Owned<EVP_PKEY> NewKey();

// The one way to write a host name or an IP address; InvalidArgument if it is neither.
absl::StatusOr<std::string> CanonicalHost(std::string host);

// A certificate authority.
struct Authority {
  static Authority Create();

  // It ends after `days`, or with the authority's own if that is sooner.
  absl::StatusOr<Owned<X509>> Issue(const Holder& holder, EVP_PKEY& holder_key, int days) const;

  Owned<X509> certificate;
  Owned<EVP_PKEY> key;
};

}  // namespace chord
