#include "node/server/reloader.h"

#include <thread>

#include "absl/time/clock.h"
#include "node/security/credentials.h"
#include "node/security/password.h"
#include "spdlog/spdlog.h"

namespace chord {
namespace {

constexpr std::chrono::seconds kReloadEvery{1};
constexpr absl::Duration kWarnAhead = absl::Hours(30 * 24);
constexpr absl::Duration kWarnEvery = absl::Hours(24);

template <typename T>
class ReloadWatcher {
 public:
  ReloadWatcher(Reloaded<T>* source, std::string_view what)
      : source_(source), what_(what), applied_(source != nullptr ? source->current() : nullptr) {}

  const T* applied() const { return applied_.get(); }

  // Calls `apply` with a value that is new. Each fault is logged once, for as long as it lasts.
  template <typename Apply>
  void Poll(Apply apply) {
    if (source_ == nullptr) return;
    absl::Status status = source_->Reload();
    if (std::shared_ptr<const T> value = source_->current(); status.ok() && value != applied_) {
      status = apply(*value);
      if (status.ok()) applied_ = std::move(value);
    }
    if (std::exchange(fault_, status) != status && !status.ok()) {
      spdlog::warn("keeping the {} in use: {}", what_, std::string(status.message()));
    }
  }

 private:
  Reloaded<T>* const source_;
  const std::string_view what_;
  std::shared_ptr<const T> applied_;
  absl::Status fault_;
};

}  // namespace

void KeepReloading(TlsDir* tls, GrpcSecurity& grpc, PasswordFile* password) {
  ReloadWatcher certificates(tls, "certificates");
  ReloadWatcher passwords(password, "password");
  for (absl::Time next_warning = absl::InfinitePast();; std::this_thread::sleep_for(kReloadEvery)) {
    passwords.Poll([](const Password&) {
      spdlog::info("reloaded the password");
      return absl::OkStatus();
    });
    certificates.Poll([&](const Credentials& credentials) {
      absl::Status status = grpc.Update(credentials);
      if (status.ok()) {
        spdlog::info("reloaded the certificates; this node's is valid until {}",
                     FormatDate(ExpiryOf(credentials.certificate())));
      }
      return status;
    });
    if (certificates.applied() == nullptr) continue;
    const absl::Time now = absl::Now();
    const absl::Time expiry = ExpiryOf(certificates.applied()->certificate());
    if (now < next_warning || now < expiry - kWarnAhead) continue;
    next_warning = now < expiry ? std::min(expiry, now + kWarnEvery) : now + kWarnEvery;
    spdlog::warn("this node's certificate {} on {}; `chord certs DIR --renew` renews it",
                 now < expiry ? "expires" : "expired", FormatDate(expiry));
  }
}

}  // namespace chord
