#include "tests/e2e/test_ring.h"

#include <csignal>

#include "fmt/core.h"
#include "node/rpc/channel.h"
#include "tests/support/files.h"

namespace chord {
namespace {

constexpr int kTrafficKeys = 64;

// NOLINTNEXTLINE(bugprone-throwing-static-initialization)
const bool kGrpcPrepared = (PrepareProcessForGrpc(), true);

std::string TrafficKey(int number) { return fmt::format("traffic {}", number); }

void RunAll(Client& client, std::vector<Op>& ops, const Contents& expected) {
  const std::vector<OpResult> results = client.RunBatch(ops, 60s);
  for (size_t i = 0; i < ops.size(); ++i) {
    ASSERT_TRUE(results[i].status.ok()) << ops[i].key << ": " << results[i].status;
    if (ops[i].kind != Op::Kind::kGet) continue;
    ASSERT_EQ(results[i].value, expected.at(ops[i].key));
  }
  ops.clear();
}

}  // namespace

bool Eventually(const std::function<bool()>& condition) {
  for (const Time deadline = MonotonicNow() + 60s; !condition();
       std::this_thread::sleep_for(50ms)) {
    if (MonotonicNow() > deadline) return false;
  }
  return true;
}

void TestNode::Start() {
  Args command = {kChordd, "--data-dir", dir, "--listen", address};
  if (!join.empty()) command.insert(command.end(), {"--join", join});
  command.insert(command.end(), flags.begin(), flags.end());
  const std::string log = dir.string() + ".log";
  process = *Process::Start(command, {.output = log, .errors = log});
}

void TestNode::Kill() { process.reset(); }

void TestNode::Stop() {
  process->Signal(SIGTERM);
  EXPECT_EQ(process->Wait(60s), 0) << Log();
  process.reset();
}

void TestNode::ExpectRefusal(const std::string& cause) {
  const size_t logged_before = Log().size();
  Start();
  EXPECT_THAT(process->Wait(60s), testing::Optional(testing::AnyOf(2, 3, 5)));
  EXPECT_THAT(Log().substr(logged_before), HasSubstr(cause));
  process.reset();
}

std::string TestNode::Log() const { return ReadFile(dir.string() + ".log"); }

void RingTest::TearDown() {
  for (TestNode& node : nodes_) {
    EXPECT_FALSE(node.process && node.process->Poll()) << node.address << " died";
  }
  if (!HasFailure()) return;
  for (const TestNode& node : nodes_) std::cout << "--- " << node.address << "\n" << node.Log();
}

TestNode& RingTest::Prepare(Args flags) {
  return nodes_.emplace_back(TestNode{.dir = scratch_.path() / std::to_string(nodes_.size()),
                                      .address = NewLoopbackAddress(),
                                      .join = nodes_.empty() ? "" : nodes_[0].address,
                                      .flags = std::move(flags)});
}

TestNode& RingTest::Join(Args flags) {
  TestNode& node = Prepare(std::move(flags));
  node.Start();
  return node;
}

TestNode& RingTest::Found(Args flags, Args init_flags) {
  TestNode& node = Prepare(std::move(flags));
  node.join.clear();
  node.Start();
  init_flags.insert(init_flags.begin(), "init");
  ChordJson(node, init_flags);
  return node;
}

void RingTest::FormRing(size_t nodes, const Args& flags) {
  Found(flags);
  while (nodes_.size() < nodes) Join(flags);
  WaitFor(nodes);
}

Output RingTest::Run(const Args& command, const std::string& input) {
  const std::string stem = scratch_.path() / fmt::format("command-{}", ++commands_run_);
  const Process::Files files{stem + ".in", stem + ".out", stem + ".err"};
  WriteFile(files.input, input);
  const int status = Process::Start(command, files)->Wait(300s).value_or(-1);
  return {status, ReadFile(files.output), ReadFile(files.errors)};
}

Output RingTest::Chord(const TestNode& through, Args args, const std::string& input) {
  args.insert(args.begin(), {kChord, "--node", through.address});
  return Run(args, input);
}

json RingTest::ChordJson(const TestNode& through, Args args) {
  args.emplace_back("--json");
  const Output output = Chord(through, args);
  EXPECT_EQ(output.status, 0) << args[0] << ": " << output.out << output.err;
  return json::parse(output.out, nullptr, false);
}

TestNode& RingTest::Running() {
  return *absl::c_find_if(nodes_, [](const TestNode& node) { return node.process.has_value(); });
}

void RingTest::WaitFor(size_t nodes) {
  const json ring =
      ChordJson(Running(), {"wait", "--nodes", std::to_string(nodes), "--timeout", "280s"});
  EXPECT_EQ(ring["nodes_up"], nodes);
}

json RingTest::Status() { return Chord(Running(), {"status", "--json"}).Json(); }

uint64_t RingTest::Total(const std::string& field) {
  const json status = Status();
  uint64_t total = 0;
  for (const json& node : status["nodes"]) total += node[field].get<uint64_t>();
  return total;
}

std::unique_ptr<Client> RingTest::NewClient() {
  ClientOptions options{.nodes = {}, .timeout = 30s};
  for (const TestNode& node : nodes_) {
    if (node.process) options.nodes.push_back(node.address);
  }
  return *Client::Create(options);
}

void RingTest::Load(size_t keys, size_t value_bytes) {
  const std::unique_ptr<Client> client = NewClient();
  std::vector<Op> ops;
  for (size_t i = 0; i < keys; ++i) {
    const std::string key = fmt::format("key {}", i);
    ops.push_back(Op::Put(key, contents_[key] = fmt::format("{:{}}", i, value_bytes)));
    if (ops.size() == 2000 || i + 1 == keys) RunAll(*client, ops, contents_);
  }
}

void RingTest::ExpectContents(size_t copies) {
  const std::unique_ptr<Client> client = NewClient();
  std::vector<Op> ops;
  for (const auto& [key, value] : contents_) {
    ops.push_back(Op::Get(key));
    if (ops.size() < 2000) continue;
    ASSERT_NO_FATAL_FAILURE(RunAll(*client, ops, contents_));
  }
  RunAll(*client, ops, contents_);

  Contents scanned;
  std::string cursor;
  do {
    const absl::StatusOr<ScanPage> page = client->Scan(cursor, {.limit = 5000});
    ASSERT_TRUE(page.ok()) << page.status();
    for (const auto& entry : page->entries)
      ASSERT_TRUE(scanned.emplace(entry.key, entry.value).second);
    cursor = page->next_cursor;
  } while (!cursor.empty());
  EXPECT_EQ(scanned.size(), contents_.size());
  EXPECT_TRUE(scanned == contents_);

  if (copies == 0) return;
  EXPECT_TRUE(Eventually([&] { return Total("tombstones") == 0; }));
  EXPECT_EQ(Total("keys"), contents_.size());
  EXPECT_EQ(Total("replica_keys"), copies * contents_.size());
}

Traffic::Traffic(std::unique_ptr<Client> client) : client_(std::move(client)) {
  Round(0);
  thread_ = std::jthread([this](const std::stop_token& stop) {
    for (uint64_t round = 1; !stop.stop_requested(); ++round) Round(round);
  });
}

void Traffic::Round(uint64_t round) {
  std::vector<Op> ops;
  for (int key = 0; key < kTrafficKeys; ++key) {
    ops.insert(ops.end(),
               {Op::Put(TrafficKey(key), std::to_string(round)), Op::Get(TrafficKey(key))});
  }
  const std::vector<OpResult> results = client_->RunBatch(ops);
  for (size_t i = 0; i < results.size(); ++i) {
    if (absl::IsUnknown(results[i].status) || absl::IsUnavailable(results[i].status)) {
      if (failures_++ == 0) std::cout << "first failure: " << results[i].status << "\n";
    } else if (ops[i].kind == Op::Kind::kGet && failures_ == 0) {
      // After an unknown write, its value could still turn up.
      EXPECT_EQ(results[i].value, std::to_string(round));
    }
  }
  std::this_thread::sleep_for(2ms);
}

int Traffic::Stop() {
  if (!thread_.joinable()) return failures_;
  thread_ = {};
  for (int key = 0; key < kTrafficKeys; ++key)
    EXPECT_TRUE(client_->Delete(TrafficKey(key)).status.ok());
  return failures_;
}

}  // namespace chord
