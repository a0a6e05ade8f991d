#include <numeric>

#include "chord/v1/kv.grpc.pb.h"
#include "etcd.grpc.pb.h"
#include "node/rpc/channel.h"
#include "tools/compare/drivers.h"

namespace chord {
namespace {

template <typename Service>
class UnaryDriver : public Driver {
 public:
  UnaryDriver(const UnaryOptions& options, const Dataset& data)
      : data_(data), timeout_(options.timeout), node_of_(options.clients) {
    for (const std::string& node : options.nodes)
      stubs_.push_back(Service::NewStub(OpenChannel(node)));
    std::iota(node_of_.begin(), node_of_.end(), 0);
  }

  void RunUntil(std::latch& running) override {
    for (bool ok = false; !running.try_wait();) {
      if (Completion* completion = NextCompletion(queue_, std::chrono::seconds(1), ok))
        std::exchange(*completion, nullptr)(ok);
    }
  }

 protected:
  using Stub = typename Service::Stub;
  template <typename In, typename Out>
  using Method = std::unique_ptr<grpc::ClientAsyncResponseReader<Out>> (Stub::*)(
      grpc::ClientContext*, const In&, grpc::CompletionQueue*);

  // `right` says whether the response is as expected.
  template <typename In, typename Out, typename Check>
  void Call(size_t client, uint32_t key, Method<In, Out> method, const In& request, Done done,
            Check right) {
    struct Pending {
      grpc::ClientContext context;
      std::unique_ptr<grpc::ClientAsyncResponseReader<Out>> reader;
      Out response;
      grpc::Status status;
      Completion on_finished;
    };
    const auto call = std::make_shared<Pending>();
    call->context.set_deadline(std::chrono::system_clock::now() + timeout_);
    call->on_finished = [=, this, done = std::move(done)](bool) {
      if (call->status.ok())
        return done(right(call->response) ? absl::OkStatus() : data_.WrongValue(key));
      ++node_of_[client];
      done(FromGrpc(call->status));
    };
    call->reader =
        (*stubs_[node_of_[client] % stubs_.size()].*method)(&call->context, request, &queue_);
    call->reader->Finish(&call->response, &call->status, &call->on_finished);
  }

  template <typename Message>
  Message About(uint32_t key) const {
    Message message;
    message.set_key(data_.Key(key));
    if constexpr (requires { message.value(); }) message.mutable_value()->assign(data_.Value(key));
    return message;
  }

  static constexpr auto kAnyResponse = [](const auto&) { return true; };
  const Dataset& data() const { return data_; }

 private:
  const Dataset& data_;
  const std::chrono::milliseconds timeout_;
  grpc::CompletionQueue queue_;
  std::vector<std::unique_ptr<Stub>> stubs_;
  std::vector<size_t> node_of_;
};

class GrpcDriver final : public UnaryDriver<v1::KeyValue> {
 public:
  using UnaryDriver::UnaryDriver;

  void Send(size_t client, const std::vector<Access>& batch, Done done) override {
    const auto [kind, key] = batch[0];
    if (kind == Access::Kind::kRead) {
      return Call(client, key, &Stub::AsyncGet, About<v1::GetRequest>(key), std::move(done),
                  [value = data().Value(key)](const v1::GetResponse& got) {
                    return got.found() && got.value() == value;
                  });
    }
    if (kind == Access::Kind::kDelete)
      return Call(client, key, &Stub::AsyncDelete, About<v1::DeleteRequest>(key), std::move(done),
                  kAnyResponse);
    if (kind == Access::Kind::kScan) {
      v1::ScanRequest scan;
      scan.set_from(data().Key(key));
      scan.set_limit(Access::kScanned);
      return Call(client, key, &Stub::AsyncScan, scan, std::move(done),
                  [value = data().Value(key)](const v1::ScanResponse& page) {
                    return !page.entries().empty() && page.entries(0).value() == value;
                  });
    }
    auto put = About<v1::PutRequest>(key);
    if (kind == Access::Kind::kWriteExpiring) put.set_ttl_ms(Access::kTtlMs);
    Call(client, key, &Stub::AsyncPut, put, std::move(done), kAnyResponse);
  }
};

class EtcdDriver final : public UnaryDriver<etcdserverpb::KV> {
 public:
  using UnaryDriver::UnaryDriver;

  void Send(size_t client, const std::vector<Access>& batch, Done done) override {
    const auto [kind, key] = batch[0];
    if (kind == Access::Kind::kWrite)
      return Call(client, key, &Stub::AsyncPut, About<etcdserverpb::PutRequest>(key),
                  std::move(done), kAnyResponse);
    if (kind != Access::Kind::kRead)
      return done(absl::UnimplementedError("etcd is driven with puts and gets only"));
    Call(client, key, &Stub::AsyncRange, About<etcdserverpb::RangeRequest>(key), std::move(done),
         [value = data().Value(key)](const etcdserverpb::RangeResponse& got) {
           return got.kvs_size() == 1 && got.kvs(0).value() == value;
         });
  }
};

}  // namespace

std::unique_ptr<Driver> NewGrpcDriver(const UnaryOptions& options, const Dataset& data) {
  return std::make_unique<GrpcDriver>(options, data);
}

std::unique_ptr<Driver> NewEtcdDriver(const UnaryOptions& options, const Dataset& data) {
  return std::make_unique<EtcdDriver>(options, data);
}

}  // namespace chord
