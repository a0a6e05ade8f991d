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
  if (!channel || channel->GetState(false) == GRPC_CHANNEL_TRANSIENT_FAILURE) {
    channel = OpenChannel(address);
  }
  return channel;
}

absl::Status Endpoints::Call(const std::string& address, Duration timeout, Rpc rpc) {
  grpc::ClientContext context;
  context.set_deadline(std::chrono::system_clock::now() + timeout);
  const grpc::Status status = rpc(ChannelTo(address), context);
  switch (status.error_code()) {
    case grpc::UNAVAILABLE:
    case grpc::CANCELLED:
    case grpc::UNIMPLEMENTED:
      return absl::UnavailableError(
          fmt::format("can't reach a node at {} ({})", address, status.error_message()));
    case grpc::DEADLINE_EXCEEDED:
      return absl::DeadlineExceededError(fmt::format("the node at {} doesn't answer", address));
    case grpc::ABORTED:
      return absl::UnavailableError(fmt::format("{}: {}", address, status.error_message()));
    default:
      return FromGrpc(status);
  }
}

absl::Status Endpoints::CallAny(Duration timeout, Rpc rpc) {
  constexpr std::chrono::milliseconds kPause{25};
  const Time deadline = MonotonicNow() + timeout;
  absl::Status cause;
  while (true) {
    // One node that hangs must leave time for the others.
    std::unique_lock lock(mutex_);
    const Duration share = timeout / std::min<size_t>(addresses_.size(), 3);
    const std::string tried = addresses_[preferred_];
    lock.unlock();
    absl::Status status = Call(tried, std::min(share, deadline - MonotonicNow()), rpc);
    if (!absl::IsUnavailable(status) && !absl::IsDeadlineExceeded(status)) return status;
    if (cause.ok() || absl::IsUnavailable(status)) cause = status;
    if (MonotonicNow() + kPause >= deadline) return absl::UnavailableError(cause.message());
    Avoid(tried);
    std::this_thread::sleep_for(kPause);
  }
}

}  // namespace chord
