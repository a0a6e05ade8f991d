#pragma once

#include <memory>

#include "node/security/reloaded.h"
#include "node/server/grpc_security.h"

namespace chord {

// Reads the certificates and the password again every second, and logs what changes, what is wrong
// with them, and when the certificate nears its end. Either may be null. It never returns.
[[noreturn]] void KeepReloading(TlsDir* tls, GrpcSecurity& grpc, PasswordFile* password);

}  // namespace chord
