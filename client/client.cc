#include "client/client.h"

#include <future>

#include "chord/v1/kv.grpc.pb.h"
#include "client/engine.h"
#include "client/watch_call.h"
#include "node/rpc/endpoints.h"
#include "node/security/credentials.h"

namespace chord {

absl::StatusOr<std::unique_ptr<Client>> Client::Create(const ClientOptions& options) {
  if (absl::Status status = CheckAddresses(options.nodes); !status.ok()) return status;
  const absl::StatusOr<std::shared_ptr<TlsDir>> tls = Credentials::OpenForClient(options.tls_dir);
  if (!tls.ok()) return tls.status();
  return std::unique_ptr<Client>(
      new Client(options, std::make_unique<Endpoints>(options.nodes, tls)));
}

Client::Client(const ClientOptions& options, std::unique_ptr<Endpoints> endpoints)
    : timeout_(options.timeout),
      cache_ring_(options.cache_ring),
      endpoints_(std::move(endpoints)),
      engine_(std::make_unique<Engine>(options, endpoints_->dialer())) {}

Client::~Client() = default;

OpResult Client::Run(Op op, Timeout timeout) {
  std::vector<Op> ops;
  ops.push_back(std::move(op));
  return std::move(RunBatch(std::move(ops), timeout).front());
}

void Client::RunAsync(Op op, std::function<void(OpResult)> done, Timeout timeout) {
  std::vector<Op> ops;
  ops.push_back(std::move(op));
  RunBatchAsync(
      std::move(ops),
      [done = std::move(done)](std::vector<OpResult> results) { done(std::move(results.front())); },
      timeout);
}

std::vector<OpResult> Client::RunBatch(std::vector<Op> ops, Timeout timeout) {
  const auto promise = std::make_shared<std::promise<std::vector<OpResult>>>();
  std::future<std::vector<OpResult>> future = promise->get_future();
  RunBatchAsync(
      std::move(ops),
      [promise](std::vector<OpResult> results) { promise->set_value(std::move(results)); },
      timeout);
  return future.get();
}

void Client::RunBatchAsync(std::vector<Op> ops, std::function<void(std::vector<OpResult>)> done,
                           Timeout timeout) {
  engine_->Start(std::move(ops), std::move(done), Bounded(timeout.value_or(timeout_)));
}

absl::StatusOr<ScanPage> Client::Scan(const std::string& cursor, const ScanOptions& options,
                                      Timeout timeout) {
  v1::ScanRequest request;
  request.set_cursor(cursor);
  request.set_limit(options.limit);
  request.set_prefix(options.prefix);
  request.set_from(options.from);
  request.set_to(options.to);
  request.set_keys_only(options.keys_only);
  v1::ScanResponse response;
  request.set_ring_uid(engine_->ShareRing(*endpoints_));
  const absl::Status status = endpoints_->CallAny(
      Bounded(timeout.value_or(timeout_)), [&](const auto& channel, auto& context) {
        return v1::KeyValue::NewStub(channel)->Scan(&context, request, &response);
      });
  if (!status.ok()) return status;
  ScanPage page{.next_cursor = response.next_cursor()};
  for (v1::Entry& entry : *response.mutable_entries()) {
    page.entries.push_back({std::move(*entry.mutable_key()), std::move(*entry.mutable_value()),
                            entry.revision(), entry.expires_at_ms()});
  }
  return page;
}

std::unique_ptr<Watcher> Client::Watch(std::string key) {
  return OpenWatch(std::move(key), *endpoints_, cache_ring_, Bounded(timeout_));
}

}  // namespace chord
