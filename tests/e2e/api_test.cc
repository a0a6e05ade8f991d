// The public gRPC API, through generated stubs alone.
#include "chord/v1/kv.grpc.pb.h"
#include "grpc/health/v1/health.grpc.pb.h"
#include "grpc/reflection/v1alpha/reflection.grpc.pb.h"
#include "node/ring/limits.h"
#include "node/rpc/channel.h"
#include "node/rpc/plain.h"
#include "tests/e2e/test_ring.h"

namespace chord {
namespace {

class ApiTest : public RingTest {
 protected:
  template <typename Response, typename Method, typename Request>
  Response Call(size_t node, Method method, const Request& request,
                grpc::StatusCode expected = grpc::OK, Duration timeout = 30s) {
    grpc::ClientContext context;
    context.set_deadline(std::chrono::system_clock::now() + timeout);
    Response response;
    status_ = (*Stub(node).*method)(&context, request, &response);
    EXPECT_EQ(status_.error_code(), expected) << status_.error_message();
    return response;
  }

  std::unique_ptr<v1::KeyValue::Stub> Stub(size_t node) {
    return v1::KeyValue::NewStub(OpenChannel(nodes_[node].address));
  }

  static v1::PutRequest PutOf(const std::string& key, const std::string& value) {
    v1::PutRequest request;
    request.set_key(key);
    request.set_value(value);
    return request;
  }

  v1::PutResponse Put(size_t node, const v1::PutRequest& request,
                      grpc::StatusCode code = grpc::OK) {
    return Call<v1::PutResponse>(node, &v1::KeyValue::Stub::Put, request, code);
  }

  v1::GetResponse Get(size_t node, const std::string& key) {
    v1::GetRequest request;
    request.set_key(key);
    return Call<v1::GetResponse>(node, &v1::KeyValue::Stub::Get, request);
  }

  bool Delete(size_t node, const std::string& key) {
    v1::DeleteRequest request;
    request.set_key(key);
    return Call<v1::DeleteResponse>(node, &v1::KeyValue::Stub::Delete, request).deleted();
  }

  grpc::Status status_;
};

TEST_F(ApiTest, AnyNodeAnswersForAnyKey) {
  FormRing(5);
  for (size_t i = 0; i < 5; ++i) {
    const std::string key = i == 0 ? "" : std::string("\xff\0", 2) + std::to_string(i);
    v1::PutRequest put = PutOf(key, "");
    put.set_if_absent(true);
    const uint64_t first = Put(i, put).revision();
    const v1::PutResponse again = Put((i + 1) % 5, put);
    EXPECT_FALSE(again.applied());
    EXPECT_EQ(again.revision(), first);
    EXPECT_TRUE(Get((i + 2) % 5, key).found());

    put.set_value(key);
    put.set_if_revision(first);
    const uint64_t second = Put((i + 3) % 5, put).revision();
    EXPECT_GT(second, first);
    EXPECT_FALSE(Put((i + 4) % 5, put).applied());
    EXPECT_EQ(Get(i, key).value(), key);

    EXPECT_TRUE(Delete((i + 1) % 5, key));
    EXPECT_FALSE(Delete((i + 2) % 5, key));
    EXPECT_FALSE(Get((i + 3) % 5, key).found());
    put.set_if_revision(second);
    EXPECT_FALSE(Put(i, put).applied());
    EXPECT_GT(Put(i, PutOf(key, "back")).revision(), second);
  }
}

TEST_F(ApiTest, AWatchResumedFromTheFutureOnlyWaits) {
  FormRing(1);
  Put(0, PutOf("k", "v"));
  v1::WatchRequest request;
  request.set_key("k");
  request.mutable_after()->set_revision(UINT64_MAX);
  grpc::ClientContext context;
  context.set_deadline(std::chrono::system_clock::now() + 1s);
  v1::WatchResponse response;
  EXPECT_FALSE(Stub(0)->Watch(&context, request)->Read(&response));
  EXPECT_EQ(Get(0, "k").value(), "v");
}

TEST_F(ApiTest, TakesTheLargestKeyAndValueAndNoMore) {
  // On an overloaded machine, such a value can take a node longer than the default allows.
  FormRing(4, {"--peer-timeout", "5s"});
  const std::string key(kMaxKeyBytes, 'k');
  const std::string value(kMaxValueBytes, 'v');
  for (size_t node = 0; node < 4; ++node) EXPECT_TRUE(Put(node, PutOf(key, value)).applied());
  Put(0, PutOf(key + "k", ""), grpc::INVALID_ARGUMENT);
  EXPECT_THAT(status_.error_message(), HasSubstr("64 KiB"));
  Put(0, PutOf(key, value + "v"), grpc::INVALID_ARGUMENT);
  EXPECT_THAT(status_.error_message(), HasSubstr("16 MiB"));
  contents_[key] = value;
  Join();
  WaitFor(5);
  ExpectContents();
}

TEST_F(ApiTest, TheStreamAnswersEachOperationOnce) {
  FormRing(4);
  grpc::ClientContext context;
  const auto stub = Stub(0);
  const auto stream = stub->Batch(&context);
  v1::BatchRequest request;
  for (uint64_t id = 0; id < 1000; ++id) {
    v1::Operation& operation = *request.add_operations();
    operation.set_id(id);
    operation.set_key(id == 1 ? std::string(kMaxKeyBytes + 1, 'k') : std::to_string(id));
    if (id > 0) operation.set_kind(id == 2 ? v1::Operation::GET : v1::Operation::PUT);
    if (id > 2) contents_[operation.key()] = "";
  }
  ASSERT_TRUE(stream->Write(request));
  ASSERT_TRUE(stream->WritesDone());

  std::map<uint64_t, v1::OperationResult::Code> codes;
  for (v1::BatchResponse response; stream->Read(&response);) {
    for (const auto& result : response.results())
      ASSERT_TRUE(codes.emplace(result.id(), result.code()).second);
  }
  EXPECT_TRUE(stream->Finish().ok());
  ASSERT_EQ(codes.size(), 1000U);
  for (const auto& [id, code] : codes) {
    EXPECT_EQ(code, id < 2    ? v1::OperationResult::INVALID
                    : id == 2 ? v1::OperationResult::NOT_FOUND
                              : v1::OperationResult::OK);
  }
  ExpectContents();
}

TEST_F(ApiTest, PlainOperationsGetTheAnswersOfOrdinaryOnes) {
  using Result = v1::OperationResult;
  FormRing(3);
  grpc::ClientContext context;
  const auto stub = Stub(0);
  const auto stream = stub->Batch(&context);
  stream->WaitForInitialMetadata();
  ASSERT_TRUE(context.GetServerInitialMetadata().contains(kPlainMetadata));
  size_t plain = 0;
  const auto exchange = [&](const v1::BatchRequest& request) {
    EXPECT_TRUE(stream->Write(request));
    std::map<uint64_t, Result> results;
    for (v1::BatchResponse response;
         std::ssize(results) < request.gets().ids_size() + request.puts().ids_size() &&
         stream->Read(&response);) {
      plain += response.plain().ids_size();
      EXPECT_TRUE(ForEachResult(response.plain(), [&](auto id, auto revision, auto value) {
        Result& result = *response.add_results();
        result.set_id(id);
        result.set_revision(revision);
        result.set_value(std::string(value));
      }));
      for (const Result& result : response.results())
        EXPECT_TRUE(results.emplace(result.id(), result).second);
    }
    return results;
  };

  // More than one response holds, with an empty key, empty values and large ones.
  constexpr uint64_t kKeys = 3000;
  const auto key_of = [](uint64_t id) { return id == 0 ? "" : std::to_string(id); };
  v1::BatchRequest puts;
  v1::BatchRequest gets;
  for (uint64_t id = 0; id < kKeys; ++id) {
    contents_[key_of(id)] = std::string(id % 50 * 100, static_cast<char>(id));
    AddPut(*puts.mutable_puts(), id, key_of(id), contents_[key_of(id)]);
    AddGet(*gets.mutable_gets(), id, key_of(id));
  }
  AddPut(*puts.mutable_puts(), kKeys, "large", std::string(kMaxValueBytes + 1, 'v'));
  AddGet(*gets.mutable_gets(), kKeys, "large");
  AddGet(*gets.mutable_gets(), kKeys + 1, std::string(kMaxKeyBytes + 1, 'k'));
  const std::map<uint64_t, Result> written = exchange(puts);
  const std::map<uint64_t, Result> read = exchange(gets);
  for (uint64_t id = 0; id < kKeys; ++id) {
    ASSERT_NE(written.at(id).revision(), 0U);
    ASSERT_EQ(read.at(id).revision(), written.at(id).revision());
    ASSERT_EQ(read.at(id).value(), contents_[key_of(id)]);
  }
  EXPECT_GT(plain, 0U);
  EXPECT_THAT(written.at(kKeys).error(), HasSubstr("16 MiB"));
  EXPECT_EQ(read.at(kKeys).code(), Result::NOT_FOUND);
  EXPECT_THAT(read.at(kKeys + 1).error(), HasSubstr("64 KiB"));

  v1::BatchRequest sound;
  AddPut(*sound.mutable_puts(), 1, "1", "changed");
  AddPut(*sound.mutable_puts(), 2, "2", "changed");
  std::vector<v1::BatchRequest> unsound(3, sound);
  unsound[0].mutable_puts()->mutable_data()->pop_back();
  unsound[1].mutable_puts()->add_ids(3);
  unsound[2].mutable_puts()->set_value_sizes(0, UINT32_MAX);
  unsound[2].mutable_puts()->set_value_sizes(1, 15);  // In 32 bits, the sum would be right.
  for (const v1::BatchRequest& request : unsound) {
    const std::map<uint64_t, Result> results = exchange(request);
    ASSERT_EQ(std::ssize(results), request.puts().ids_size());
    for (const auto& [id, result] : results) EXPECT_EQ(result.code(), Result::INVALID);
  }
  ASSERT_TRUE(stream->WritesDone());
  EXPECT_TRUE(stream->Finish().ok());
  ExpectContents();
}

TEST_F(ApiTest, AScanMovesBetweenNodesAndOutlivesAJoinAndACrash) {
  FormRing(4);
  Load(5000);
  Contents seen;
  v1::ScanRequest request;
  request.set_limit(100);
  int pages = 0;
  do {
    if (pages == 5) Join();
    if (pages == 25) nodes_[3].Kill();
    const auto page = Call<v1::ScanResponse>(pages++ % 3, &v1::KeyValue::Stub::Scan, request);
    ASSERT_LE(page.entries_size(), 100);
    for (const v1::Entry& entry : page.entries())
      ASSERT_TRUE(seen.emplace(entry.key(), entry.value()).second);
    request.set_cursor(page.next_cursor());
  } while (!request.cursor().empty());
  EXPECT_TRUE(seen == contents_);

  for (const std::string& cursor : {std::string(1, '\0'), std::string("\2identity")}) {
    request.set_cursor(cursor);
    Call<v1::ScanResponse>(0, &v1::KeyValue::Stub::Scan, request, grpc::INVALID_ARGUMENT);
  }
}

TEST_F(ApiTest, WithoutAQuorumKeysAreUnavailableNotMissing) {
  FormRing(3);
  nodes_[1].Kill();
  nodes_[2].Kill();
  ASSERT_TRUE(Eventually([&] {
    return nodes_[0].Log().contains(nodes_[1].address + " is down") &&
           nodes_[0].Log().contains(nodes_[2].address + " is down");
  }));
  Call<v1::GetResponse>(0, &v1::KeyValue::Stub::Get, v1::GetRequest(), grpc::ABORTED, 1s);
  Call<v1::PutResponse>(0, &v1::KeyValue::Stub::Put, PutOf("", "never"), grpc::ABORTED, 1s);
  EXPECT_EQ(Chord(nodes_[0], {"get", "k", "--timeout", "1s"}).status, 3);
  EXPECT_EQ(Status()["healthy"], false);
  nodes_[1].Start();
  EXPECT_FALSE(Get(0, "").found());
}

TEST_F(ApiTest, HasHealthAndReflection) {
  namespace health = grpc::health::v1;
  namespace reflection = grpc::reflection::v1alpha;
  const auto channel = OpenChannel(Join().address);
  grpc::ClientContext watching;
  watching.set_wait_for_ready(true);
  const auto health_stub = health::Health::NewStub(channel);
  const auto watch = health_stub->Watch(&watching, {});
  health::HealthCheckResponse state;
  ASSERT_TRUE(watch->Read(&state));
  EXPECT_EQ(state.status(), health::HealthCheckResponse::NOT_SERVING);
  ChordJson(nodes_[0], {"init"});
  ASSERT_TRUE(watch->Read(&state));
  EXPECT_EQ(state.status(), health::HealthCheckResponse::SERVING);

  grpc::ClientContext context;
  const auto stub = reflection::ServerReflection::NewStub(channel);
  const auto stream = stub->ServerReflectionInfo(&context);
  reflection::ServerReflectionRequest request;
  reflection::ServerReflectionResponse response;
  request.set_list_services("");
  ASSERT_TRUE(stream->Write(request) && stream->Read(&response));
  const std::string listed = response.DebugString();
  for (const char* service : {"chord.v1.KeyValue", "chord.v1.Admin", "grpc.health.v1.Health"}) {
    EXPECT_THAT(listed, HasSubstr(service));
    request.set_file_containing_symbol(service);
    ASSERT_TRUE(stream->Write(request) && stream->Read(&response));
    EXPECT_TRUE(response.has_file_descriptor_response()) << service;
  }
}

}  // namespace
}  // namespace chord
