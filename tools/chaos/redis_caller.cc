#include "tools/chaos/redis_caller.h"

#include <hiredis.h>

namespace chord::chaos {
namespace {

void SendOp(RedisConnection& redis, const Op& op) {
  if (op.kind == Op::Kind::kGet) return redis.Send({"GET", op.key});
  if (op.kind == Op::Kind::kDelete) return redis.Send({"DEL", op.key});
  if (op.kind == Op::Kind::kIncrement) return redis.Send({"INCRBY", op.key, std::to_string(op.by)});
  if (op.condition == Op::Condition::kAbsent) return redis.Send({"SET", op.key, op.value, "NX"});
  if (op.condition == Op::Condition::kValue)
    return redis.Send({"SET", op.key, op.value, "IFEQ", op.expected});
  redis.Send({"SET", op.key, op.value});
}

OpResult ResultOf(const Op& op, const redisReply& reply) {
  std::string text(TextOf(reply));
  if (reply.type == REDIS_REPLY_ERROR) {
    if (text.starts_with("TRYAGAIN") || text.starts_with("LOADING"))
      return {absl::UnavailableError(text)};
    return {text.starts_with("UNKNOWN") ? absl::UnknownError(text) : absl::InternalError(text)};
  }
  if (reply.type == REDIS_REPLY_NIL && op.kind == Op::Kind::kPut)
    return {absl::FailedPreconditionError("")};
  if (reply.type == REDIS_REPLY_NIL || (op.kind == Op::Kind::kDelete && reply.integer == 0))
    return {absl::NotFoundError("")};
  return {.value = std::move(text), .sum = reply.integer};
}

}  // namespace

absl::Status RedisCaller::Connect() {
  absl::Status status;
  for (size_t tries = 0; tries < addresses_.size() && !connection_; ++tries) {
    const Address address = *Address::Parse(addresses_[next_++ % addresses_.size()]);
    absl::StatusOr<RedisConnection> opened = RedisConnection::Open({address}, timeout_);
    status = opened.status();
    if (opened.ok()) connection_.emplace(std::move(*opened));
  }
  return status;
}

std::vector<OpResult> RedisCaller::Run(const std::vector<Op>& ops) {
  if (const absl::Status status = Connect(); !status.ok()) return {ops.size(), {status}};
  for (const Op& op : ops) SendOp(*connection_, op);
  std::vector<OpResult> results;
  bool move_on = false;
  for (const Op& op : ops) {
    const absl::StatusOr<RedisConnection::Reply> reply = connection_->Receive();
    if (!reply.ok()) break;
    results.push_back(ResultOf(op, **reply));
    move_on = move_on || (*reply)->type == REDIS_REPLY_ERROR;
  }
  if (move_on || results.size() < ops.size()) connection_.reset();
  results.resize(ops.size(), {absl::UnknownError("no reply came")});
  return results;
}

}  // namespace chord::chaos
