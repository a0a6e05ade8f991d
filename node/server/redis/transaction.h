#pragma once

#include <optional>
#include <string>
#include <vector>

#include "node/server/redis/command.h"

namespace chord::redis {

// MULTI, EXEC and WATCH. All of a transaction's steps are on one key, and run as one update.
class Transaction {
 public:
  bool open() const { return open_; }
  bool guarded() const { return update_.guard.has_value(); }
  size_t bytes() const { return bytes_; }

  // Takes a command of Kind::kTransaction or, while it is open, any other.
  void Handle(const Command& command, Call& call);
  // A command was refused, so EXEC must apply nothing.
  void Spoil() { spoilt_ = spoilt_ || open_; }

 private:
  struct Queued {
    const Command* command = nullptr;
    Shape shape = Shape::kValue;
    size_t steps = 0;
    std::string refusal;             // Of a command on the key, for its arguments.
    std::vector<std::string> words;  // Of a command without keys, which runs at EXEC.
  };

  void Watch(const Command& command, Call& call);
  void Queue(const Command& command, Call& call);
  void Exec(Call& call);
  std::string Conclude(const Result& result, Service& service, ClientState& client) const;
  // Returns false if the command names another key than the transaction's.
  bool TakeKey(const Command& command, Call& call);

  bool open_ = false;
  bool spoilt_ = false;
  bool watch_failed_ = false;  // A pipelined EXEC must not go ahead unguarded.
  std::optional<std::string> key_;
  Update update_{.atomic = true};
  std::vector<Queued> queued_;
  size_t bytes_ = 0;
};

}  // namespace chord::redis
