#include <csignal>
#include <latch>

#include "node/ring/limits.h"
#include "tests/e2e/test_ring.h"

namespace chord {
namespace {

using ClientTest = RingTest;

TEST_F(ClientTest, LearnsToGoStraightToLeaders) {
  FormRing(4);
  Load(300);
  const auto client = *Client::Create({.nodes = {NewLoopbackAddress(), nodes_[0].address}});
  const auto all_direct = [&] {
    return absl::c_all_of(contents_, [&](const auto& entry) {
      const OpResult result = client->Get(entry.first);
      EXPECT_EQ(result.value, entry.second);
      return result.hops == 0;
    });
  };
  EXPECT_TRUE(Eventually(all_direct));
  Join();
  WaitFor(5);
  EXPECT_TRUE(Eventually(all_direct));
  // It has outgrown its only live seed.
  nodes_[0].Kill();
  EXPECT_TRUE(Eventually(all_direct));
  EXPECT_TRUE(client->Scan("").ok());
}

TEST_F(ClientTest, ThreadsCountWithPutIfRevision) {
  FormRing(3);
  const std::unique_ptr<Client> client = NewClient();
  ASSERT_TRUE(client->Put("counter", "0").status.ok());
  std::vector<std::jthread> threads(8);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (int added = 0; added < 25;) {
        const OpResult now = client->Get("counter");
        const OpResult put = client->Run(
            Op::Put("counter", std::to_string(std::stoi(now.value) + 1)).IfRevision(now.revision));
        ASSERT_TRUE(put.status.ok() || absl::IsFailedPrecondition(put.status)) << put.status;
        added += put.status.ok() ? 1 : 0;
      }
    });
  }
  threads.clear();
  EXPECT_EQ(client->Get("counter").value, "200");
}

TEST_F(ClientTest, ABatchKeepsEachKeysOrder) {
  FormRing(3);
  const std::vector<OpResult> results = NewClient()->RunBatch(
      {Op::Get("a"), Op::Put("a", "1"), Op::Put(std::string(kMaxKeyBytes + 1, 'k'), ""),
       Op::Put("a", "2").IfAbsent(), Op::Get("a"), Op::Delete("a"), Op::Get("a")});
  std::vector<absl::StatusCode> codes;
  codes.reserve(results.size());
  for (const OpResult& result : results) codes.push_back(result.status.code());
  using enum absl::StatusCode;
  EXPECT_EQ(codes, std::vector({kNotFound, kOk, kInvalidArgument, kFailedPrecondition, kOk, kOk,
                                kNotFound}));
  EXPECT_EQ(results[4].value, "1");
  EXPECT_TRUE(NewClient()->RunBatch({}).empty());
}

TEST_F(ClientTest, ABatchGivesEachWriteOfOneKeyItsOwnRevision) {
  FormRing(3);
  // Through one node, which forwards some of the keys.
  const std::unique_ptr<Client> client =
      *Client::Create({.nodes = {nodes_[0].address}, .cache_ring = false});
  for (const std::string key : {"a", "b", "c", "d", "e", "f"}) {
    const std::unique_ptr<Watcher> watcher = client->Watch(key);
    ASSERT_TRUE(watcher->Next().ok());
    std::vector<Op> ops;
    for (int i = 0; i < 1500; ++i) {
      ops.push_back(i == 700 ? Op::Put(key, "x").ExpiringIn(-1ms) : Op::Increment(key));
      ops.push_back(Op::Get(key));
    }
    const std::vector<OpResult> results = client->RunBatch(ops);
    uint64_t revision = 0;
    for (size_t i = 0, sum = 0; i < results.size(); i += 2) {
      ASSERT_EQ(results[i].status.ok(), i != 1400) << results[i].status;
      if (i == 1400) continue;
      ASSERT_EQ(results[i].sum, ++sum);
      ASSERT_GT(results[i].revision, std::exchange(revision, results[i].revision));
      ASSERT_EQ(results[i + 1].value, std::to_string(sum));
      ASSERT_EQ(results[i + 1].revision, revision);
    }
    EXPECT_EQ(watcher->Next()->value, "1");
    EXPECT_EQ(watcher->Next()->value, "2");
  }

  const std::string large(3 << 20, 'v');
  std::vector<Op> gets(40, Op::Get("large"));
  gets.front() = Op::Put("large", large);
  EXPECT_EQ(client->RunBatch(gets).back().value, large);
}

TEST_F(ClientTest, AScansBoundsAreLimitedAsKeysAre) {
  Found({}, {"--partitioner", "ordered"});
  const std::string huge(2 << 20, 'k');
  for (const ScanOptions& options : {ScanOptions{.prefix = huge}, {.from = huge}, {.to = huge}})
    EXPECT_TRUE(absl::IsInvalidArgument(NewClient()->Scan("", options).status()));
  EXPECT_TRUE(NewClient()->Scan("", {.from = huge.substr(0, kMaxKeyBytes)}).ok());
}

TEST_F(ClientTest, AsynchronousCallsMayStartOthers) {
  FormRing(3);
  const std::unique_ptr<Client> client = NewClient();
  std::latch done(500);
  for (int i = 0; i < 500; ++i) {
    const std::string key = std::to_string(i);
    client->RunAsync(Op::Put(key, key), [&, key](const OpResult&) {
      client->RunAsync(Op::Get(key), [&, key](const OpResult& read) {
        EXPECT_EQ(read.value, key);
        done.count_down();
      });
    });
  }
  done.wait();
}

TEST_F(ClientTest, AGigabyteOfForwardedReadsMakesNoNodeLookDead) {
  FormRing(2);
  const std::string value(kMaxValueBytes, 'v');
  const auto client =
      *Client::Create({.nodes = {nodes_[0].address}, .timeout = 120s, .cache_ring = false});
  std::string key = "k";
  while (client->Get(key).hops == 0) key += "k";
  ASSERT_TRUE(client->Put(key, value).status.ok());
  std::latch done(64);
  for (int i = 0; i < 64; ++i) {
    client->RunAsync(Op::Get(key), [&](const OpResult& read) {
      EXPECT_TRUE(read.value == value) << read.status;
      done.count_down();
    });
  }
  done.wait();
  EXPECT_THAT(nodes_[1].Log(), testing::Not(HasSubstr("is down")));
}

TEST_F(ClientTest, TellsUnappliedFromUnknown) {
  FormRing(1);
  std::unique_ptr<Client> client = NewClient();
  ASSERT_TRUE(client->Put("k", "1").status.ok());
  nodes_[0].process->Signal(SIGSTOP);
  EXPECT_TRUE(absl::IsUnavailable(client->Run(Op::Get("k"), 200ms).status));
  const std::vector<OpResult> results = client->RunBatch(
      {Op::Put("k", "2"), Op::Get("k"), Op::Put("k", "3"), Op::GetStale("k"), Op::Put("k", "3")},
      200ms);
  // The first three went together. A stale read goes by itself, so it and the last were never sent.
  for (const size_t i : {0, 2}) EXPECT_TRUE(absl::IsUnknown(results[i].status)) << i;
  for (const size_t i : {1, 3, 4}) EXPECT_TRUE(absl::IsUnavailable(results[i].status)) << i;

  absl::Status abandoned;
  client->RunAsync(Op::Put("k", "4"), [&](const OpResult& result) { abandoned = result.status; });
  client.reset();
  EXPECT_TRUE(absl::IsUnknown(abandoned)) << abandoned;

  client = NewClient();
  nodes_[0].Kill();
  const absl::Status refused = client->Run(Op::Put("k", "5"), 500ms).status;
  EXPECT_TRUE(absl::IsUnavailable(refused));
  EXPECT_THAT(refused.ToString(), HasSubstr(nodes_[0].address));
  nodes_[0].Start();
  EXPECT_EQ(client->Get("k").value, "1");
}

}  // namespace
}  // namespace chord
