#include "node/server/redis/session.h"

#include "absl/strings/ascii.h"
#include "fmt/core.h"
#include "node/ring/limits.h"

namespace chord::redis {
namespace {

using Kind = Command::Kind;

constexpr size_t kMostJobs = 4096;
constexpr size_t kMostOutput = 8 << 20;
constexpr size_t kMostPipelined = 16 << 20;
// What a client can cost before it has given the password.
constexpr size_t kMostUnauthenticatedCommands = 100;
constexpr Parser::Limits kUnauthenticatedLimits{
    .argument_bytes = 16 << 10, .command_bytes = 32 << 10, .arguments = 10, .line_bytes = 32 << 10};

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
  client_.authenticated = !service.check_password;
  if (!client_.authenticated) parser_.set_limits(kUnauthenticatedLimits);
  service.clients.emplace(client_.id, &client_);
}

Session::~Session() { service_.clients.erase(client_.id); }

size_t Session::bytes() const {
  return parser_.buffered() + gets_.bytes() + pipeline_.bytes() + transaction_.bytes() +
         reply_bytes_ + output_.size();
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
  if (StartGets()) return true;
  if (blocked_) return false;
  const bool started =
      service_.member != nullptr &&
      pipeline_.Start(*service_.member, service_.clock.now + kDefaultTimeout, kMostOutput);
  return StartTask() || started;
}

void Session::ReadCommands(size_t unsent) {
  starved_ = false;
  while (!stopped_ && !task_ && !task_running_ && !gets_running_ && gets_.size() < kMostJobs &&
         gets_.bytes() < kMostPipelined && jobs_.size() < kMostJobs &&
         pipeline_.size() < kMostJobs && pipeline_.bytes() < kMostPipelined &&
         unsent + output_.size() + reply_bytes_ < kMostOutput) {
    const Parser::Event event = parser_.Next();
    starved_ = event == Parser::Event::kNeedMore;
    if (starved_) return;
    if (event == Parser::Event::kCommand && client_.authenticated && JoinGets()) continue;
    // Among other commands, they are better off as steps, which hold nothing up.
    for (size_t i = 0; i < gets_.size(); ++i) OnGot(gets_[i], {});
    if (!gets_.empty()) gets_ = {};
    stopped_ = event == Parser::Event::kBroken || event == Parser::Event::kHttp;
    if (event == Parser::Event::kHttp) return;
    Job& job = jobs_.emplace_back();
    if (!client_.authenticated && !stopped_) {
      DispatchUnauthenticated(event, job);
    } else if (event == Parser::Event::kCommand) {
      Dispatch(job);
    } else {
      Reply(job.reply, client_.resp3).Error("ERR " + parser_.error());
      transaction_.Spoil();
    }
    reply_bytes_ += job.reply.size();
  }
}

bool Session::JoinGets() {
  const Args args = parser_.args();
  if (!jobs_.empty() || args.size() != 2 ||
      !std::ranges::equal(args[0], std::string_view("get"), {}, absl::ascii_tolower) ||
      args[1].size() > kMaxKeyBytes || service_.member == nullptr || transaction_.open() ||
      client_.stale_reads || !gets_.Add(*service_.member, args[1])) {
    return false;
  }
  ++service_.commands_processed;
  return true;
}

bool Session::StartGets() {
  if (gets_.empty() || std::exchange(gets_running_, true)) return false;
  gets_.Start(
      *service_.member,
      [this](size_t index, const Record& record) { return OnGot(gets_[index], record); },
      [this] {
        gets_ = {};
        gets_running_ = false;
        wake_();
      });
  return true;
}

// Without a record, or room for it, the key goes through the pipeline.
bool Session::OnGot(PositionView position, const Record& record) {
  if (!record || output_.size() + reply_bytes_ >= kMostOutput) {
    jobs_.push_back({.steps = 1, .resp3 = client_.resp3});
    pipeline_.Add({.wants_value = true, .operand = Record::Unstamped(position, {})}, false);
    return false;
  }
  const bool in_turn = jobs_.empty();
  Reply reply(in_turn ? output_ : jobs_.emplace_back().reply, client_.resp3);
  record.live() ? reply.Bulk(record.value()) : reply.Null();
  if (!in_turn) reply_bytes_ += jobs_.back().reply.size();
  return true;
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

void Session::DispatchUnauthenticated(Parser::Event event, Job& job) {
  const Command* command =
      event == Parser::Event::kCommand ? FindCommand(parser_.args()[0]) : nullptr;
  if (command != nullptr &&
      (command->name == "auth" || command->name == "hello" || command->name == "quit")) {
    Dispatch(job);
  } else {
    Reply(job.reply, false).Error("NOAUTH Authentication required.");
  }
  if (client_.authenticated) return parser_.set_limits({});
  if (++unauthenticated_commands_ >= kMostUnauthenticatedCommands) Stop();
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
