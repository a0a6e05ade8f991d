#include "node/server/redis/transaction.h"

#include "fmt/core.h"
#include "node/ring/limits.h"

namespace chord::redis {
namespace {

using Kind = Command::Kind;
using Done = std::function<void(std::string)>;

constexpr size_t kMaxBytes = 32 << 20;
constexpr size_t kBytesPerArgument = 128;

constexpr auto kTransactionCommands = std::to_array<Command>({
    {"multi", 1, Kind::kTransaction},
    {"exec", 1, Kind::kTransaction},
    {"discard", 1, Kind::kTransaction},
    {"watch", -2, Kind::kTransaction, nullptr, 1},
    {"unwatch", 1, Kind::kTransaction, [](Call& call) { call.reply.Ok(); }},
});

void Submit(Service& service, const std::string& key, Update update, Dispatcher::Callback done) {
  Request request = Request::Of(service.member->partitioner().PositionOf(key), std::move(update));
  request.deadline = service.clock.now + kDefaultTimeout;
  service.member->Submit(std::move(request), std::move(done));
}

}  // namespace

std::span<const Command> TransactionCommands() { return kTransactionCommands; }

void Transaction::Handle(const Command& command, Call& call) {
  if (command.name == "multi") {
    if (std::exchange(open_, true)) return call.reply.Error("ERR MULTI calls can not be nested");
    return call.reply.Ok();
  }
  if (command.name == "watch") return Watch(command, call);
  if (command.name != "exec" && command.name != "discard") {
    if (open_) return Queue(command, call);
  } else if (!open_) {
    return call.reply.Error(command.name == "exec" ? "ERR EXEC without MULTI"
                                                   : "ERR DISCARD without MULTI");
  } else if (command.name == "exec") {
    return Exec(call);
  }
  *this = {};
  call.reply.Ok();
}

bool Transaction::TakeKey(const Command& command, Call& call) {
  bool same = command.kind != Kind::kReadAll && command.kind != Kind::kWriteAll;
  command.ForEachKey(call.args, [&](std::string_view key) {
    if (!key_) key_ = key;
    same = same && key == *key_;
  });
  if (same) return true;
  spoilt_ = true;
  call.reply.Error(
      "ERR ChordKV's transactions are on a single key; this one is refused, and nothing is "
      "applied");
  return false;
}

void Transaction::Watch(const Command& command, Call& call) {
  if (open_) return call.reply.Error("ERR WATCH inside MULTI is not allowed");
  if (!TakeKey(command, call)) return;
  if (update_.guard) return call.reply.Ok();
  call.task = [this, &service = call.service](const Done& done) {
    Submit(service, *key_, {}, [this, done](const Result& result) {
      std::string out;
      watch_failed_ = result.outcome != Outcome::kOk;
      if (!watch_failed_) {
        update_.guard = {result.revision(), result.as_of};
        Reply(out, false).Ok();
      } else {
        Reply(out, false).Failure(result.outcome);
      }
      done(std::move(out));
    });
  };
}

void Transaction::Queue(const Command& command, Call& call) {
  if (!TakeKey(command, call)) return;
  size_t bytes = bytes_;
  for (const std::string_view argument : call.args) bytes += argument.size() + kBytesPerArgument;
  if (bytes > kMaxBytes) {
    spoilt_ = true;
    return call.reply.Error("ERR the transaction is too large: the limit is 32 MiB");
  }
  bytes_ = bytes;
  Queued& queued = queued_.emplace_back(Queued{.command = &command});
  if (command.has_keys()) {
    Call planned{call.args, call.name, call.service, call.client, Reply(queued.refusal, false)};
    command.handler(planned);
    queued.shape = planned.plan.shape;
    queued.steps = planned.plan.steps.size();
    absl::c_move(planned.plan.steps, std::back_inserter(update_.steps));
  } else {
    queued.words.assign(call.args.begin(), call.args.end());
  }
  call.reply.Status("QUEUED");
}

void Transaction::Exec(Call& call) {
  const auto ended = std::make_shared<Transaction>(std::exchange(*this, {}));
  if (ended->spoilt_ || ended->watch_failed_)
    return call.reply.Error("EXECABORT Transaction discarded because of previous errors.");
  call.task = [ended, &service = call.service, &client = call.client](const Done& done) {
    const auto conclude = [=, &service, &client](const Result& result) {
      done(ended->Conclude(result, service, client));
    };
    if (!ended->key_) return conclude({});
    Submit(service, *ended->key_, std::move(ended->update_), conclude);
  };
}

std::string Transaction::Conclude(const Result& result, Service& service,
                                  ClientState& client) const {
  std::string out;
  Reply reply(out, client.resp3);
  if (result.outcome != Outcome::kOk) {
    result.outcome == Outcome::kConditionFailed ? reply.NullArray() : reply.Failure(result.outcome);
    return out;
  }
  reply.Array(queued_.size());
  std::span<const StepResult> results = result.steps;
  for (const Queued& queued : queued_) {
    if (out.size() > kMaxReplyBytes) {
      reply.Error("ERR the transaction was applied, but its replies are over 128 MiB");
    } else if (queued.steps > 0) {
      reply.Results(queued.shape, results.first(queued.steps), false);
    } else if (queued.words.empty()) {
      reply.Encoded(queued.refusal);
    } else {
      const std::vector<std::string_view> args(queued.words.begin(), queued.words.end());
      Call call{args, queued.command->name, service, client, reply};
      queued.command->handler(call);
      reply.set_resp3(client.resp3);
    }
    results = results.subspan(queued.steps);
  }
  return out;
}

}  // namespace chord::redis
