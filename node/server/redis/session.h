#pragma once

#include <deque>
#include <functional>
#include <string>

#include "node/core/get_run.h"
#include "node/server/redis/command.h"
#include "node/server/redis/pipeline.h"
#include "node/server/redis/transaction.h"

namespace chord::redis {

// One connection without its socket: bytes in, and replies out in the order of their commands. It
// does no more than its client takes, so one that doesn't read holds up only itself.
class Session {
 public:
  // `wake` asks for a call of Proceed.
  Session(Service& service, ClientState client, const std::function<void()>& wake);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session();

  void Feed(std::string bytes) { parser_.Feed(std::move(bytes)); }
  // Runs what it can. `unsent` is how much of the output that was taken is still to be sent.
  // Returns whether the node has new work from it.
  bool Proceed(size_t unsent);
  std::string TakeOutput() { return std::exchange(output_, {}); }

  // Takes no more commands, and goes on with those that it has begun.
  void Stop() { stopped_ = true; }
  // Drops all that it can, since the client is gone.
  void Abandon();

  const ClientState& client() const { return client_; }
  bool stopped() const { return stopped_; }
  bool starved() const { return starved_; }  // It has run every whole command that it was fed.
  bool blocked() const { return blocked_; }  // By output that the client hasn't taken.
  bool idle() const { return jobs_.empty() && gets_.empty() && output_.empty(); }
  // Until this is false, the session must not be destroyed.
  bool running() const { return pipeline_.running() > 0 || task_running_ || gets_running_; }
  size_t input_bytes() const { return parser_.buffered(); }
  size_t bytes() const;

 private:
  struct Job {
    std::string reply;   // Unless it has steps.
    uint32_t steps = 0;  // In the pipeline.
    Shape shape = Shape::kValue;
    bool resp3 = false;
    bool writes = false;
  };

  void ReadCommands(size_t unsent);
  bool JoinGets();
  bool StartGets();
  bool OnGot(PositionView position, const Record& record);
  void Dispatch(Job& job);
  void DispatchUnauthenticated(Parser::Event event, Job& job);
  // Returns false if it has replied with an error.
  bool Admit(const Command* command, Call& call);
  bool Redirect(const Command& command, Call& call);
  bool StartTask();
  bool WriteReplies(size_t unsent);

  Service& service_;
  ClientState client_;
  std::function<void()> wake_;
  Parser parser_;
  Pipeline pipeline_;
  Transaction transaction_;
  // GETs with nothing before them. They look at their keys last, so what follows must wait.
  GetRun gets_;
  bool gets_running_ = false;
  std::deque<Job> jobs_;
  size_t reply_bytes_ = 0;  // In the jobs.
  Task task_;               // The last job's, until it starts.
  bool task_running_ = false;
  std::string output_;
  size_t unauthenticated_commands_ = 0;
  bool stopped_ = false;
  bool starved_ = true;
  bool blocked_ = false;
};

}  // namespace chord::redis
