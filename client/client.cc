#include "client/client.h"

#include <future>

#include "chord/v1/kv.grpc.pb.h"
#include "client/endpoints.h"
#include "client/engine.h"

namespace chord {

absl::StatusOr<std::unique_ptr<Client>> Client::Create(const ClientOptions& options) {
  if (absl::Status status = CheckAddresses(options.nodes); !status.ok()) return status;
  return std::unique_ptr<Client>(new Client(options));
}

Client::Client(const ClientOptions& options)
    : timeout_(options.timeout),
      endpoints_(std::make_unique<Endpoints>(options.nodes)),
      engine_(std::make_unique<Engine>(options)) {}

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

absl::StatusOr<ScanPage> Client::Scan(const std::string& cursor, uint32_t limit, Timeout timeout) {
  v1::ScanRequest request;
  request.set_cursor(cursor);
  request.set_limit(limit);
  v1::ScanResponse response;
  endpoints_->AddSpares(engine_->PinRing(request));
  const absl::Status status =
      endpoints_->CallAny(Bounded(timeout.value_or(timeout_)), [&](auto channel, auto& context) {
        return v1::KeyValue::NewStub(channel)->Scan(&context, request, &response);
      });
  if (!status.ok()) return status;
  ScanPage page{.next_cursor = response.next_cursor()};
  for (v1::Entry& entry : *response.mutable_entries()) {
    page.entries.push_back(
        {std::move(*entry.mutable_key()), std::move(*entry.mutable_value()), entry.revision()});
  }
  return page;
}

}  // namespace chord
