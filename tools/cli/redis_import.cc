#include <iostream>

#include "fmt/core.h"
#include "node/storage/file.h"
#include "tools/cli/bulk_commands.h"
#include "tools/cli/bulk_writer.h"
#include "tools/cli/json_lines.h"
#include "tools/cli/key_progress.h"
#include "tools/cli/redis_reader.h"
#include "tools/cli/redis_survey.h"

namespace chord {
namespace {

using KeysByDatabase = std::map<uint32_t, uint64_t>;

absl::Status CopyStrings(const GlobalFlags& global, const RedisLogin& login,
                         const RedisSurvey& survey, uint64_t keys, BulkWriter& writer,
                         LeftBehind& left) {
  const bool in_cluster = !survey.slots.empty();
  KeyProgress progress("importing", keys);
  for (const RedisLogin& server : survey.servers) {
    absl::StatusOr<RedisConnection> redis = RedisConnection::Open(server, global.timeout_ms());
    if (!redis.ok()) return redis.status();
    CHORD_RETURN_IF_ERROR(ReadRedisStrings(*redis, in_cluster, left, [&](KeyValue entry) {
      progress.Count(entry.bytes());
      return writer.Add(std::move(entry));
    }));
  }
  if (!in_cluster) return absl::OkStatus();
  // A key that moved to a master which had been read already would be missed.
  const absl::StatusOr<RedisSurvey> after = SurveyRedis(login, global.timeout_ms());
  if (!after.ok() || after->slots == survey.slots) return after.status();
  return absl::UnavailableError("slots of the Redis Cluster changed masters while it was read");
}

Json ToJson(const LeftBehind::Group& group) {
  Json examples = Json::array();
  for (const std::string& key : group.examples) SetBytes(examples.emplace_back(), "key", key);
  return {{"count", group.count}, {"examples", examples}};
}

Json ToJson(const LeftBehind& left, const KeysByDatabase& other_databases) {
  Json report = {{"types", Json::object()},
                 {"oversized_keys", ToJson(left.oversized_keys)},
                 {"oversized_values", ToJson(left.oversized_values)},
                 {"databases", Json::object()}};
  for (const auto& [type, group] : left.by_type) report["types"][OneLine(type)] = ToJson(group);
  for (const auto& [database, keys] : other_databases)
    report["databases"][std::to_string(database)] = keys;
  return report;
}

std::string ToText(const LeftBehind& left, const KeysByDatabase& other_databases) {
  std::string lines;
  const auto add = [&](const std::string& what, const LeftBehind::Group& group) {
    if (group.count == 0) return;
    lines += fmt::format("  {} {}", group.count, what);
    const char* separator = group.count > group.examples.size() ? ", such as " : ": ";
    for (const std::string& key : group.examples)
      lines += std::exchange(separator, ", ") + OneLine(key);
    lines += '\n';
  };
  for (const auto& [type, group] : left.by_type) add("of type " + OneLine(type), group);
  add("with a key over 64 KiB", left.oversized_keys);
  add("with a value over 16 MiB", left.oversized_values);
  for (const auto& [database, keys] : other_databases)
    add(fmt::format("in database {0}; to import it, end the URL with /{0}", database), {keys});
  return lines.empty() ? "left nothing behind\n" : "left behind:\n" + lines;
}

}  // namespace

absl::Status ImportRedis(const GlobalFlags& global, const std::string& url,
                         const std::string& password_file) {
  const absl::StatusOr<RedisLogin> login = RedisLogin::From(url, password_file);
  if (!login.ok()) return login.status();
  const absl::StatusOr<RedisSurvey> survey = SurveyRedis(*login, global.timeout_ms());
  if (!survey.ok()) {
    return absl::UnavailableError(
        fmt::format("{}. Nothing was imported", std::string(survey.status().message())));
  }
  KeysByDatabase other_databases = survey->keys_by_database;
  const uint64_t keys = other_databases[login->database];
  other_databases.erase(login->database);

  BulkWriter writer(global.NewClient(true), BulkWriter::Existing::kReplace);
  LeftBehind left;
  const absl::Status status =
      writer.Finish(CopyStrings(global, *login, *survey, keys, writer, left));
  if (!status.ok()) {
    return {status.code(),
            fmt::format("{}. The import stopped after {} entries; it is safe to run it again",
                        std::string(status.message()), writer.written())};
  }
  if (global.json) {
    std::cout << Json{{"imported", writer.written()},
                      {"servers", survey->servers.size()},
                      {"left_behind", ToJson(left, other_databases)}}
              << '\n';
  } else {
    const std::string masters =
        survey->slots.empty() ? "" : fmt::format(" from {} masters", survey->servers.size());
    std::cout << fmt::format("imported {} entries{}\n", writer.written(), masters)
              << ToText(left, other_databases);
  }
  return absl::OkStatus();
}

}  // namespace chord
