// Real chordd processes on loopback, driven through the real `chord`.
#pragma once

#include <atomic>
#include <deque>
#include <map>
#include <thread>

#include "client/client.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "nlohmann/json.hpp"
#include "tools/common/process.h"
#include "tools/common/scratch.h"

namespace chord {

using Args = std::vector<std::string>;
using Contents = std::map<std::string, std::string>;
using nlohmann::json;
using testing::HasSubstr;
using namespace std::
    chrono_literals;  // NOLINT(google-build-using-namespace,google-global-names-in-headers)

inline constexpr const char* kChord = CHORD_BIN_DIR "/chord";
inline constexpr const char* kChordd = CHORD_BIN_DIR "/chordd";

struct Output {
  int status = -1;
  std::string out;
  std::string err;

  json Json() const { return json::parse(out); }
};

// Checks `condition` until it holds, for a minute at most.
bool Eventually(const std::function<bool()>& condition);

struct TestNode {
  void Start();
  void Kill();
  // With SIGTERM, which must end it with status 0.
  void Stop();
  // Starts it, and expects it to exit with a message that has `cause`.
  void ExpectRefusal(const std::string& cause);
  std::string Log() const;

  std::filesystem::path dir;
  std::string address;
  std::string join;
  Args flags;
  std::optional<Process> process;
};

class RingTest : public testing::Test {
 protected:
  void TearDown() override;

  // A node that isn't started, and will join through the first one.
  TestNode& Prepare(Args flags = {});
  TestNode& Join(Args flags = {});
  TestNode& Found(Args flags = {}, Args init_flags = {});
  void FormRing(size_t nodes, const Args& flags = {});

  Output Run(const Args& command, const std::string& input = "");
  Output Chord(const TestNode& through, Args args, const std::string& input = "");
  // With --json. It must succeed.
  json ChordJson(const TestNode& through, Args args);

  // These go through a node that is running.
  void WaitFor(size_t nodes);
  json Status();
  uint64_t Total(const std::string& field);
  std::unique_ptr<Client> NewClient();

  void Load(size_t keys, size_t value_bytes = 20);
  // Reads every key of `contents_`, scans the ring for others, and counts the copies.
  void ExpectContents(size_t copies = 3);

  TestNode& Running();

  ScratchDir scratch_;
  std::deque<TestNode> nodes_;
  Contents contents_;
  std::atomic<int> commands_run_ = 0;
};

// Writes and reads back a few keys of its own until it is stopped, and deletes them then.
class Traffic {
 public:
  explicit Traffic(std::unique_ptr<Client> client);
  ~Traffic() { Stop(); }

  // Returns how many operations failed. Reading a wrong value fails the test.
  int Stop();

 private:
  void Round(uint64_t round);

  std::unique_ptr<Client> client_;
  int failures_ = 0;
  std::jthread thread_;
};

}  // namespace chord
