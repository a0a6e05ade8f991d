#include "tools/cli/redis_survey.h"

#include <bitset>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "fmt/core.h"
#include "node/storage/file.h"
#include "re2/re2.h"

namespace chord {
namespace {

constexpr size_t kSlots = 16384;

// A line of CLUSTER NODES.
struct ClusterNode {
  std::string id;
  Address address;
  std::string flags;
  // Such as " 0-99 105 [106->-ID]". Only a node's own line has the slots that are moving.
  std::string slots;

  bool Is(const char* flag) const { return absl::StrContains(flags, flag); }
};

absl::StatusOr<std::vector<ClusterNode>> AskNodes(RedisConnection& redis) {
  const absl::StatusOr<std::string> text = redis.AskText({"CLUSTER", "NODES"});
  if (!text.ok()) return text.status();
  const RE2 pattern(R"((\w+) ([^ @]*):(\d+)\S* (\S+)(?: \S+){5}(.*))");
  std::vector<ClusterNode> nodes;
  for (const auto line : absl::StrSplit(*text, absl::ByAnyChar("\r\n"), absl::SkipEmpty())) {
    ClusterNode& node = nodes.emplace_back();
    if (!RE2::FullMatch(std::string(line), pattern, &node.id, &node.address.host,
                        &node.address.port, &node.flags, &node.slots)) {
      return redis.Failure("gave a list of its cluster's nodes that can't be read");
    }
  }
  return nodes;
}

void CountKeys(const std::string& info, RedisSurvey& survey) {
  const RE2 pattern(R"(\ndb(\d+):keys=(\d+))");
  re2::StringPiece rest(info);
  uint32_t database = 0;
  for (uint64_t keys = 0; RE2::FindAndConsume(&rest, pattern, &database, &keys);)
    survey.keys_by_database[database] += keys;
}

void MarkSlots(const std::string& slots, std::bitset<kSlots>& covered) {
  const RE2 pattern(R"((\d+)(?:-(\d+))?)");
  re2::StringPiece rest(slots);
  uint16_t first = 0;
  for (std::string last; RE2::FindAndConsume(&rest, pattern, &first, &last);) {
    const size_t end = last.empty() ? first : std::strtoul(last.c_str(), nullptr, 10);
    for (size_t slot = first; slot <= std::min(end, kSlots - 1); ++slot) covered[slot] = true;
  }
}

// Takes each master's own word for its slots, since the others may not have heard yet.
absl::Status AddMaster(const RedisLogin& login, std::chrono::milliseconds timeout,
                       RedisSurvey& survey) {
  absl::StatusOr<RedisConnection> redis = RedisConnection::Open(login, timeout);
  if (!redis.ok()) return redis.status();
  const absl::StatusOr<std::vector<ClusterNode>> nodes = AskNodes(*redis);
  if (!nodes.ok()) return nodes.status();
  for (const ClusterNode& node : *nodes) {
    if (!node.Is("myself") || node.slots.empty()) continue;
    if (absl::StrContains(node.slots, '['))
      return redis->Failure("is moving a slot; let the resharding finish");
    const absl::StatusOr<std::string> info = redis->AskText({"INFO", "keyspace"});
    if (!info.ok()) return info.status();
    CountKeys(*info, survey);
    survey.servers.push_back(login);
    survey.slots[node.id] = node.slots;
  }
  return absl::OkStatus();
}

absl::Status SurveyCluster(RedisConnection& seed, const RedisLogin& login,
                           std::chrono::milliseconds timeout, RedisSurvey& survey) {
  const absl::StatusOr<std::vector<ClusterNode>> nodes = AskNodes(seed);
  if (!nodes.ok()) return nodes.status();
  for (const ClusterNode& node : *nodes) {
    if (node.slots.empty()) continue;
    RedisLogin master = login;
    // A node may not know its own address.
    if (!node.Is("myself")) master.address = node.address;
    CHORD_RETURN_IF_ERROR(AddMaster(master, timeout, survey));
  }
  std::bitset<kSlots> covered;
  for (const auto& [id, slots] : survey.slots) MarkSlots(slots, covered);
  if (covered.all()) return absl::OkStatus();
  return absl::UnavailableError(
      fmt::format("its masters have only {} of the {} slots", covered.count(), kSlots));
}

}  // namespace

absl::StatusOr<RedisSurvey> SurveyRedis(const RedisLogin& login,
                                        std::chrono::milliseconds timeout) {
  absl::StatusOr<RedisConnection> redis = RedisConnection::Open(login, timeout);
  if (!redis.ok()) return redis.status();
  const absl::StatusOr<std::string> info = redis->AskText({"INFO"});
  if (!info.ok()) return info.status();
  RedisSurvey survey;
  if (!absl::StrContains(*info, "cluster_enabled:1")) {
    survey.servers.push_back(login);
    CountKeys(*info, survey);
  } else if (const absl::Status status = SurveyCluster(*redis, login, timeout, survey);
             !status.ok()) {
    return absl::UnavailableError("the Redis Cluster can't be read whole: " +
                                  std::string(status.message()));
  }
  return survey;
}

}  // namespace chord
