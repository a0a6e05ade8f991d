#include "tools/cli/redis_reader.h"

#include <hiredis.h>

#include <span>

#include "node/ring/limits.h"
#include "node/storage/file.h"

namespace chord {
namespace {

using Reply = RedisConnection::Reply;
using Keys = std::span<const std::string_view>;

constexpr std::string_view kKeysPerScan = "1000";
// Of the values that are asked for at once. Redis holds them all in its reply buffer.
constexpr size_t kFetchBytes = 4 << 20;
// Redis serves nobody else during a transaction.
constexpr size_t kKeysPerTransaction = 100;

class RedisReader {
 public:
  // A cluster refuses a transaction that spans slots.
  RedisReader(RedisConnection& redis, bool in_cluster, LeftBehind& left,
              absl::FunctionRef<absl::Status(KeyValue)> visit)
      : redis_(redis),
        keys_per_transaction_(in_cluster ? 1 : kKeysPerTransaction),
        left_(left),
        visit_(visit) {}

  absl::Status Run() {
    std::string cursor = "0";
    do {
      redis_.Send({"SCAN", cursor, "COUNT", kKeysPerScan});
      const absl::StatusOr<Reply> reply = redis_.Receive(REDIS_REPLY_ARRAY);
      if (!reply.ok()) return reply.status();
      const redisReply& page = **reply;
      if (page.elements != 2 || page.element[1]->type != REDIS_REPLY_ARRAY)
        return redis_.Unexpected(page);
      cursor = TextOf(*page.element[0]);
      std::vector<std::string_view> keys;
      for (const redisReply* key : std::span(page.element[1]->element, page.element[1]->elements))
        keys.push_back(TextOf(*key));
      CHORD_RETURN_IF_ERROR(ReadPage(keys));
    } while (cursor != "0");
    return absl::OkStatus();
  }

 private:
  // Sizes come first, to bound each fetch and to leave oversized values where they are.
  absl::Status ReadPage(Keys keys) {
    for (const std::string_view key : keys) redis_.Send({"STRLEN", key});
    std::vector<std::vector<std::string_view>> fetches(1);
    std::vector<std::string_view> not_strings;
    size_t bytes = 0;
    for (const std::string_view key : keys) {
      const absl::StatusOr<Reply> size = redis_.Receive();
      if (!size.ok()) return size.status();
      if (TextOf(**size).starts_with("WRONGTYPE")) {
        not_strings.push_back(key);
      } else if ((*size)->type != REDIS_REPLY_INTEGER) {
        return redis_.Unexpected(**size);
      } else if (Admit(key, (*size)->integer)) {
        fetches.back().push_back(key);
        bytes += (*size)->integer;
        if (bytes < kFetchBytes) continue;
        fetches.emplace_back();
        bytes = 0;
      }
    }
    for (const Keys fetch : fetches) CHORD_RETURN_IF_ERROR(Fetch(fetch));
    return NameTypes(not_strings);
  }

  bool Admit(std::string_view key, size_t value_bytes) {
    if (key.size() <= kMaxKeyBytes && value_bytes <= kMaxValueBytes) return true;
    (key.size() > kMaxKeyBytes ? left_.oversized_keys : left_.oversized_values).Add(key);
    return false;
  }

  absl::Status Fetch(Keys keys) {
    std::vector<Keys> transactions;
    for (; !keys.empty(); keys = keys.subspan(transactions.back().size())) {
      transactions.push_back(keys.first(std::min(keys.size(), keys_per_transaction_)));
      redis_.Send({"MULTI"});
      std::vector<std::string_view> get_all = {"MGET"};
      for (const std::string_view key : transactions.back()) {
        get_all.push_back(key);
        redis_.Send({"PTTL", key});
      }
      redis_.Send(get_all);
      redis_.Send({"EXEC"});
    }
    const int64_t asked_at_ms = UnixMsNow();
    // All are received before any is visited, since Redis drops a client that reads too slowly.
    std::vector<KeyValue> entries;
    for (const Keys transaction : transactions)
      CHORD_RETURN_IF_ERROR(ReceiveTransaction(transaction, asked_at_ms, entries));
    for (KeyValue& entry : entries) CHORD_RETURN_IF_ERROR(visit_(std::move(entry)));
    return absl::OkStatus();
  }

  // A key may have been deleted, or have changed its type or size, since it was measured.
  absl::Status ReceiveTransaction(Keys keys, int64_t asked_at_ms, std::vector<KeyValue>& entries) {
    for (size_t queued = 0; queued < keys.size() + 2; ++queued)
      CHORD_RETURN_IF_ERROR(redis_.Receive(REDIS_REPLY_STATUS).status());
    const absl::StatusOr<Reply> reply = redis_.Receive(REDIS_REPLY_ARRAY);
    if (!reply.ok()) return reply.status();
    const std::span results((*reply)->element, (*reply)->elements);
    if (results.size() != keys.size() + 1) return redis_.Unexpected(**reply);
    const redisReply& values = *results.back();
    if (values.elements != keys.size()) return redis_.Unexpected(values);
    for (size_t i = 0; i < keys.size(); ++i) {
      const redisReply& value = *values.element[i];
      const redisReply& ttl = *results[i];
      if (value.type == REDIS_REPLY_NIL) continue;
      if (value.type != REDIS_REPLY_STRING) return redis_.Unexpected(value);
      if (ttl.type != REDIS_REPLY_INTEGER) return redis_.Unexpected(ttl);
      constexpr int64_t kNoTtl = -1;
      // Before Redis 7, a key could expire within a transaction.
      if (ttl.integer < kNoTtl || !Admit(keys[i], value.len)) continue;
      entries.push_back({std::string(keys[i]), std::string(TextOf(value))});
      if (ttl.integer != kNoTtl) {
        entries.back().expires_at_ms =
            asked_at_ms + std::min<int64_t>(ttl.integer, kLatestDeadlineMs);
      }
    }
    return absl::OkStatus();
  }

  absl::Status NameTypes(Keys keys) {
    for (const std::string_view key : keys) redis_.Send({"TYPE", key});
    for (const std::string_view key : keys) {
      const absl::StatusOr<Reply> reply = redis_.Receive(REDIS_REPLY_STATUS);
      if (!reply.ok()) return reply.status();
      // One that has become a string meanwhile is as new as one that the scan has missed.
      const std::string type(TextOf(**reply));
      if (type != "none" && type != "string") left_.by_type[type].Add(key);
    }
    return absl::OkStatus();
  }

  RedisConnection& redis_;
  const size_t keys_per_transaction_;
  LeftBehind& left_;
  const absl::FunctionRef<absl::Status(KeyValue)> visit_;
};

}  // namespace

void LeftBehind::Group::Add(std::string_view key) {
  constexpr size_t kExamples = 3;
  constexpr size_t kLongestExample = 100;
  if (++count > kExamples) return;
  examples.emplace_back(key.substr(0, kLongestExample));
  if (key.size() > kLongestExample) examples.back() += "...";
}

absl::Status ReadRedisStrings(RedisConnection& redis, bool in_cluster, LeftBehind& left,
                              absl::FunctionRef<absl::Status(KeyValue)> visit) {
  return RedisReader(redis, in_cluster, left, visit).Run();
}

}  // namespace chord
