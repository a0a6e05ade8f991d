// What a command's handler works with, and the table of all commands.
#pragma once

#include <functional>
#include <span>
#include <string>

#include "absl/container/btree_map.h"
#include "node/core/member.h"
#include "node/server/redis/parser.h"
#include "node/server/redis/reply.h"
#include "node/server/redis/slot_map.h"

namespace chord::redis {

// The release whose behaviour ours follows, for clients that choose their commands by it.
inline constexpr std::string_view kRedisVersion = "7.0.15";
inline constexpr size_t kMaxClients = 10000;

// What a client has said of itself and asked for.
struct ClientState {
  uint64_t id = 0;
  std::string address;
  std::string name;
  std::string library;
  std::string library_version;
  bool authenticated = false;  // Or there is no password.
  bool resp3 = false;
  bool stale_reads = false;
  // It follows MOVED, and sends SCAN and the like to every node.
  bool cluster_aware = false;
  bool quit = false;
  bool gone = false;
};

// What all connections share.
struct Service {
  bool cluster() const { return member != nullptr && member->partitioner().has_redis_slots(); }

  const Clock& clock;
  const Time started = clock.now;
  uint16_t port = 0;
  // Null if there is no password.
  std::function<bool(const ClientState& client, std::string_view attempt)> check_password;
  Member* member = nullptr;  // Null while the node isn't serving,
  std::string why_not;       // for this reason.
  SlotMap slots;
  absl::btree_map<uint64_t, const ClientState*> clients;
  size_t listed_bytes = 0;  // Of the SCAN and KEYS replies that are being gathered.
  uint64_t connections_received = 0;
  uint64_t commands_processed = 0;
};

// The steps of a command on keys, one for each key.
struct Plan {
  Shape shape = Shape::kValue;
  absl::InlinedVector<Step, 1> steps;
};

// Work that runs alone: after the connection's earlier commands, and before its later ones.
using Task = std::function<void(std::function<void(std::string reply)> done)>;

// A handler does one of three things: it replies, makes a plan, or sets a task.
struct Call {
  Args args;              // With the command's name first.
  std::string_view name;  // In lower case.
  Service& service;
  ClientState& client;
  Reply reply;
  Plan plan;
  Task task;

  // Whether the argument is this word, given in lower case.
  bool Is(size_t index, std::string_view word) const;
  void WrongArity() { WrongArity(name); }
  void WrongArity(std::string_view full_name);
  void UnknownSubcommand();
};

struct Command {
  enum class Kind : uint8_t {
    kLocal,        // Needs no ring.
    kRing,         // Needs one, but names no key.
    kRead,         // Of keys,
    kWrite,        // likewise.
    kReadAll,      // Of all keys,
    kWriteAll,     // likewise.
    kTransaction,  // Has no handler.
  };

  std::string_view name;
  int arity = 0;  // With the name. A negative one is the least.
  Kind kind = Kind::kLocal;
  void (*handler)(Call&) = nullptr;
  // If not 0, every argument at this distance from the first is a key too.
  int key_step = 0;

  bool has_keys() const { return kind == Kind::kRead || kind == Kind::kWrite || name == "watch"; }
  bool Takes(size_t count) const {
    return arity < 0 ? count >= static_cast<size_t>(-arity) : count == static_cast<size_t>(arity);
  }
  template <typename Visit>
  void ForEachKey(Args args, Visit visit) const {
    for (size_t i = 1; has_keys() && i < args.size(); i += key_step == 0 ? args.size() : key_step) {
      visit(args[i]);
    }
  }
};

// Each file of handlers has its part of the table.
std::span<const Command> ClusterCommands();
std::span<const Command> ConnectionCommands();
std::span<const Command> KeyCommands();
std::span<const Command> KeyspaceCommands();
std::span<const Command> ServerCommands();
std::span<const Command> TransactionCommands();

std::span<const Command> AllCommands();
// In any case; null if there is none.
const Command* FindCommand(std::string_view name);

}  // namespace chord::redis
