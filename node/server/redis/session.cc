#include "node/server/redis/session.h"

#include "fmt/core.h"
#include "node/ring/limits.h"

namespace chord::redis {
namespace {

using Kind = Command::Kind;

constexpr size_t kMostJobs = 4096;
constexpr size_t kMostOutput = 8 << 20;
constexpr size_t kMostPipelined = 16 << 20;

std::string UnknownCommand(Args args) {
  constexpr size_t kMostQuoted = 128;
  std::string quoted;
  for (size_t i = 1; i < args.size() && quoted.size() < kMostQuoted; ++i) {
    quoted += fmt::format("'{}' ", args[i].substr(0, kMostQuoted - quoted.size()));
  }
  return fmt::format("ERR unknown command '{}', with args beginning with: {}",
                     args[0].substr(0, kMostQuoted), quoted);
}

}  // namespace

Session::Session(Service& service, ClientState client, const std::function<void()>& wake)
    : service_(service), client_(std::move(client)), wake_(wake), pipeline_(wake) {
  client_.id = ++service.connections_received;
  service.clients.emplace(client_.id, &client_);
}

Session::~Session() { service_.clients.erase(client_.id); }

size_t Session::bytes() const {
  return parser_.buffered() + pipeline_.bytes() + transaction_.bytes() + reply_bytes_ +
         output_.size();
}

void Session::Abandon() {
  Stop();
  client_.gone = true;
  parser_ = {};
  output_ = std::string();
}

bool Session::Proceed(size_t unsent) {
  WriteReplies(unsent);
  ReadCommands(unsent);
  // That may have made room, but the other connections get their turn first.
  if (WriteReplies(unsent) && !starved_ && !stopped_) wake_();
  blocked_ = unsent + output_.size() >= kMostOutput;
  if (blocked_) return false;
  const bool started =
      service_.member != nullptr &&
      pipeline_.Start(*service_.member, service_.clock.now + kDefaultTimeout, kMostOutput);
  return StartTask() || started;
}

void Session::ReadCommands(size_t unsent) {
  starved_ = false;
  while (!stopped_ && !task_ && !task_running_ && jobs_.size() < kMostJobs &&
         pipeline_.size() < kMostJobs && pipeline_.bytes() < kMostPipelined &&
         unsent + output_.size() + reply_bytes_ < kMostOutput) {
    const Parser::Event event = parser_.Next();
    starved_ = event == Parser::Event::kNeedMore;
    if (starved_) return;
    stopped_ = event == Parser::Event::kBroken || event == Parser::Event::kHttp;
    if (event == Parser::Event::kHttp) return;
    Job& job = jobs_.emplace_back();
    if (event == Parser::Event::kCommand) {
      Dispatch(job);
    } else {
      Reply(job.reply, client_.resp3).Error("ERR " + parser_.error());
      transaction_.Spoil();
    }
    reply_bytes_ += job.reply.size();
  }
}

void Session::Dispatch(Job& job) {
  ++service_.commands_processed;
  const Command* command = FindCommand(parser_.args()[0]);
  Call call{parser_.args(), command != nullptr ? command->name : "", service_, client_,
            Reply(job.reply, client_.resp3)};
  if (!Admit(command, call)) return transaction_.Spoil();
  if (command->kind == Kind::kTransaction || (transaction_.open() && command->name != "quit")) {
    transaction_.Handle(*command, call);
  } else {
    command->handler(call);
  }
  stopped_ = client_.quit;
  if (call.task) task_ = std::move(call.task);
  job.steps = call.plan.steps.size();
  job.shape = call.plan.shape;
  job.resp3 = client_.resp3;
  job.writes = command->kind == Kind::kWrite;
  for (Step& step : call.plan.steps)
    pipeline_.Add(std::move(step), client_.stale_reads && !job.writes && !transaction_.guarded());
}

bool Session::Admit(const Command* command, Call& call) {
  if (command == nullptr) {
    call.reply.Error(UnknownCommand(call.args));
    return false;
  }
  if (!command->Takes(call.args.size())) {
    call.WrongArity();
    return false;
  }
  if (command->kind == Kind::kLocal) return true;
  if (service_.member == nullptr) {
    call.reply.Error("LOADING " + service_.why_not);
    return false;
  }
  absl::Status sizes;
  command->ForEachKey(call.args, [&](std::string_view key) { sizes.Update(CheckSizes(key, {})); });
  if (!sizes.ok()) call.reply.Error("ERR " + std::string(sizes.message()));
  return sizes.ok() && !Redirect(*command, call);
}

// Keys of several slots have no one node to go to, so they are forwarded.
bool Session::Redirect(const Command& command, Call& call) {
  if (!client_.cluster_aware || !command.has_keys() || !service_.cluster()) return false;
  if (client_.stale_reads && command.kind == Kind::kRead) return false;
  const uint32_t slot = RedisSlotOf(call.args[1]);
  const Descriptor* master = service_.slots.OtherMaster(*service_.member, slot);
  if (master == nullptr) return false;
  bool one_slot = true;
  command.ForEachKey(
      call.args, [&](std::string_view key) { one_slot = one_slot && RedisSlotOf(key) == slot; });
  if (!one_slot) return false;
  std::string address = master->redis_address();
  std::erase_if(address, [](char c) { return c == '[' || c == ']'; });
  call.reply.Error(fmt::format("MOVED {} {}", slot, address));
  return true;
}

bool Session::StartTask() {
  if (!task_ || jobs_.size() > 1 || service_.member == nullptr) return false;
  task_running_ = true;
  std::exchange(task_, nullptr)([this](std::string reply) {
    task_running_ = false;
    reply_bytes_ += reply.size();
    jobs_.back().reply = std::move(reply);
    wake_();
  });
  return true;
}

// Returns whether it wrote any.
bool Session::WriteReplies(size_t unsent) {
  absl::InlinedVector<StepResult, 1> results;
  const size_t before = jobs_.size();
  for (; !jobs_.empty() && unsent + output_.size() < kMostOutput; jobs_.pop_front()) {
    const Job& job = jobs_.front();
    if (job.steps == 0) {
      if (job.reply.empty()) break;
      output_.append(job.reply);
      reply_bytes_ -= job.reply.size();
      continue;
    }
    results.clear();
    if (!pipeline_.Take(job.steps, results)) break;
    Reply(output_, job.resp3).Results(job.shape, results, job.writes);
  }
  return jobs_.size() != before;
}

}  // namespace chord::redis
