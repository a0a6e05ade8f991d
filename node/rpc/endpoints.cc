#include "node/rpc/endpoints.h"

#include <thread>

#include "fmt/core.h"
#include "node/rpc/address.h"

namespace chord {

absl::Status CheckAddresses(const std::vector<std::string>& addresses) {
  if (addresses.empty()) return absl::InvalidArgumentError("no node's address was given");
  for (const std::string& address : addresses) {
    if (absl::Status status = Address::Parse(address).status(); !status.ok()) return status;
  }
  return absl::OkStatus();
}

void Endpoints::AddSpare(const std::string& address) {
  const std::lock_guard lock(mutex_);
  if (!absl::c_linear_search(addresses_, address)) addresses_.push_back(address);
}

void Endpoints::Avoid(const std::string& address) {
  const std::lock_guard lock(mutex_);
  if (addresses_[preferred_] == address) preferred_ = (preferred_ + 1) % addresses_.size();
}

std::string Endpoints::preferred() {
  const std::lock_guard lock(mutex_);
  return addresses_[preferred_];
}

std::shared_ptr<grpc::Channel> Endpoints::ChannelTo(const std::string& address) {
  const std::lock_guard lock(mutex_);
  std::shared_ptr<grpc::Channel>& channel = channels_[address];
  // A channel that has failed would go on failing calls until its backoff ends.
  // One that is idle would connect with the certificates that it was opened with.
  const auto state = channel ? channel->GetState(false) : GRPC_CHANNEL_TRANSIENT_FAILURE;
  if (state == GRPC_CHANNEL_TRANSIENT_FAILURE ||
      (state == GRPC_CHANNEL_IDLE && dialer_.uses_tls())) {
    channel = dialer_.Open(address);
  }
  return channel;
}

bool Endpoints::AllMismatched() {
  const std::lock_guard lock(mutex_);
  return absl::c_all_of(addresses_, [this](auto& address) { return dialer_.Mismatched(address); });
}

absl::Status Endpoints::Call(const std::string& address, Duration timeout, Rpc rpc) {
  return Try(address, timeout, rpc).status;
}

Dialer::Failure Endpoints::Try(const std::string& address, Duration timeout, Rpc rpc) {
  if (!tls_status_.ok()) return {tls_status_};
  grpc::ClientContext context;
  context.set_deadline(std::chrono::system_clock::now() + timeout);
  const grpc::Status status = rpc(ChannelTo(address), context);
  switch (status.error_code()) {
    case grpc::UNAVAILABLE:
    case grpc::CANCELLED:
    case grpc::UNIMPLEMENTED:
      return dialer_.Explain(address, status);
    case grpc::DEADLINE_EXCEEDED:
      return {absl::DeadlineExceededError(fmt::format("the node at {} doesn't answer", address))};
    case grpc::ABORTED:
      return {absl::UnavailableError(fmt::format("{}: {}", address, status.error_message()))};
    default:
      return {FromGrpc(status)};
  }
}

absl::Status Endpoints::CallAny(Duration timeout, Rpc rpc) {
  constexpr std::chrono::milliseconds kPause{25};
  const Time deadline = MonotonicNow() + timeout;
  absl::Status cause;
  bool saw_mismatch = false;
  while (true) {
    // One node that hangs must leave time for the others.
    std::unique_lock lock(mutex_);
    const Duration share = timeout / std::min<size_t>(addresses_.size(), 3);
    const std::string tried = addresses_[preferred_];
    lock.unlock();
    auto [status, mismatch] = Try(tried, std::min(share, deadline - MonotonicNow()), rpc);
    if (!absl::IsUnavailable(status) && !absl::IsDeadlineExceeded(status)) return status;
    if (mismatch && AllMismatched()) return status;
    if (cause.ok() || mismatch || (absl::IsUnavailable(status) && !saw_mismatch)) cause = status;
    saw_mismatch = saw_mismatch || mismatch;
    if (MonotonicNow() + kPause >= deadline) return absl::UnavailableError(cause.message());
    Avoid(tried);
    std::this_thread::sleep_for(kPause);
  }
}

}  // namespace chord
