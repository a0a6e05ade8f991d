// The commands on strings and their deadlines, as steps. Arguments are checked in Redis's order,
// so that a command with two mistakes gets the same error.
#include "fmt/core.h"
#include "node/server/redis/command.h"

namespace chord::redis {
namespace {

using Action = Step::Action;
using Condition = Step::Condition;
using Expiry = Step::Expiry;

// How a command gives a deadline.
struct Unit {
  int64_t ms;
  Expiry expiry;
};
constexpr Unit kEx{1000, Expiry::kAfter};
constexpr Unit kPx{1, Expiry::kAfter};
constexpr Unit kExAt{1000, Expiry::kAt};
constexpr Unit kPxAt{1, Expiry::kAt};

void Add(Call& call, Shape shape, Step step, std::string_view operand = {}, size_t key = 1) {
  thread_local Position position;
  call.service.member->partitioner().Locate(call.args[key], position);
  step.operand = Record::Unstamped(position, operand);
  call.plan.shape = shape;
  call.plan.steps.push_back(std::move(step));
}

std::optional<int64_t> IntegerAt(Call& call, size_t index) {
  const std::optional<int64_t> number = ParseInteger(call.args[index]);
  if (!number) call.reply.Error(kNotAnInteger);
  return number;
}

// Returns false if the deadline would overflow.
bool SetExpiry(const Call& call, int64_t amount, Unit unit, Step& step) {
  step.expiry = unit.expiry;
  return !__builtin_mul_overflow(amount, unit.ms, &step.expiry_ms) &&
         (unit.expiry == Expiry::kAt || step.expiry_ms <= INT64_MAX - call.service.clock.wall);
}

// Returns false if it has replied with an error.
bool ReadExpiry(Call& call, size_t index, Unit unit, int64_t least, Step& step) {
  const std::optional<int64_t> amount = IntegerAt(call, index);
  if (!amount) return false;
  if (*amount >= least && SetExpiry(call, *amount, unit, step)) return true;
  call.reply.Error(fmt::format("ERR invalid expire time in '{}' command", call.name));
  return false;
}

// The options of SET and GETEX. One may be repeated, but not combined with another of its group.
struct Options {
  const Unit* unit = nullptr;
  size_t amount_at = 0;
  bool without_amount = false;  // KEEPTTL, or PERSIST.
};

bool ReadOptions(Call& call, bool for_set, Options& options, Step& step) {
  const auto condition = [&](Condition wanted) {
    const Condition before = std::exchange(step.condition, wanted);
    return before == Condition::kNone || before == wanted;
  };
  for (size_t i = for_set ? 3 : 2; i < call.args.size(); ++i) {
    const bool has_next = i + 1 < call.args.size();
    const Unit* unit = call.Is(i, "ex")     ? &kEx
                       : call.Is(i, "px")   ? &kPx
                       : call.Is(i, "exat") ? &kExAt
                       : call.Is(i, "pxat") ? &kPxAt
                                            : nullptr;
    bool fits = for_set;
    if (unit != nullptr) {
      fits =
          has_next && !options.without_amount && (options.unit == nullptr || options.unit == unit);
      options.unit = unit;
      options.amount_at = ++i;
    } else if (call.Is(i, for_set ? "keepttl" : "persist")) {
      fits = options.unit == nullptr;
      options.without_amount = true;
    } else if (call.Is(i, "nx") || call.Is(i, "xx")) {
      fits = fits && condition(call.Is(i, "nx") ? Condition::kAbsent : Condition::kPresent);
    } else if (call.Is(i, "ifeq") && has_next) {
      fits = fits && condition(Condition::kValue);
      step.expected = Record::Unstamped({}, call.args[++i]);
    } else {
      fits = fits && call.Is(i, "get");
      step.wants_value = true;
    }
    if (!fits) {
      call.reply.Error(kSyntaxError);
      return false;
    }
  }
  return true;
}

void Set(Call& call) {
  Step step{.action = Action::kPut};
  Options options;
  if (!ReadOptions(call, true, options, step)) return;
  if (options.without_amount) step.expiry = Expiry::kKeep;
  if (options.unit != nullptr && !ReadExpiry(call, options.amount_at, *options.unit, 1, step))
    return;
  const Shape shape = step.wants_value ? Shape::kValue : Shape::kOk;
  Add(call, shape, std::move(step), call.args[2]);
}

template <const Unit& kUnit>
void SetEx(Call& call) {
  Step step{.action = Action::kPut};
  if (ReadExpiry(call, 2, kUnit, 1, step)) Add(call, Shape::kOk, std::move(step), call.args[3]);
}

void GetEx(Call& call) {
  Step step{.wants_value = true};
  Options options;
  if (!ReadOptions(call, false, options, step)) return;
  if (options.without_amount) step.deadline_rules = Step::kIfSome;
  if (options.without_amount || options.unit != nullptr) step.action = Action::kExpire;
  if (options.unit != nullptr) {
    const std::optional<int64_t> amount = ParseInteger(call.args[options.amount_at]);
    if (!amount) return Add(call, Shape::kBadInteger, {});
    if (*amount < 1 || !SetExpiry(call, *amount, *options.unit, step)) {
      return Add(call, Shape::kBadDeadline, {});
    }
  }
  Add(call, Shape::kValue, std::move(step));
}

template <const Unit& kUnit>
void Expire(Call& call) {
  Step step{.action = Action::kExpire};
  uint8_t& rules = step.deadline_rules;
  for (size_t i = 3; i < call.args.size(); ++i) {
    const int rule = call.Is(i, "nx")   ? Step::kIfNone
                     : call.Is(i, "xx") ? Step::kIfSome
                     : call.Is(i, "gt") ? Step::kIfLater
                     : call.Is(i, "lt") ? Step::kIfSooner
                                        : 0;
    if (rule == 0) {
      return call.reply.Error(
          fmt::format("ERR Unsupported option {}", call.args[i].substr(0, 128)));
    }
    rules |= rule;
  }
  if ((rules & Step::kIfNone) != 0 && rules != Step::kIfNone) {
    return call.reply.Error("ERR NX and XX, GT or LT options at the same time are not compatible");
  }
  if ((rules & Step::kIfLater) != 0 && (rules & Step::kIfSooner) != 0) {
    return call.reply.Error("ERR GT and LT options at the same time are not compatible");
  }
  if (ReadExpiry(call, 2, kUnit, INT64_MIN, step)) Add(call, Shape::kApplied, std::move(step));
}

// The same step, without an operand, on each key.
template <Shape kShape, Action kAction, bool kWantsValue = false>
void OnEachKey(Call& call) {
  for (size_t key = 1; key < call.args.size(); ++key) {
    Add(call, kShape, {.action = kAction, .wants_value = kWantsValue}, {}, key);
  }
}

template <Shape kShape, Action kAction, Condition kCondition = Condition::kNone>
void WithOperand(Call& call) {
  const bool wants_value = kShape == Shape::kValue && kAction == Action::kPut;
  Add(call, kShape, {.action = kAction, .condition = kCondition, .wants_value = wants_value},
      call.args[2]);
}

void MSet(Call& call) {
  if (call.args.size() % 2 == 0) return call.WrongArity();
  for (size_t key = 1; key < call.args.size(); key += 2) {
    Add(call, Shape::kOk, {.action = Action::kPut}, call.args[key + 1], key);
  }
}

void DeleteIfEqual(Call& call) {
  Add(call, Shape::kApplied,
      {.action = Action::kDelete,
       .condition = Condition::kValue,
       .expected = Record::Unstamped({}, call.args.back())});
}

void DelEx(Call& call) {
  if (call.args.size() == 2) return Add(call, Shape::kApplied, {.action = Action::kDelete});
  if (call.args.size() != 4) return call.WrongArity();
  if (!call.Is(2, "ifeq")) return call.reply.Error("ERR Invalid condition. ChordKV has only IFEQ");
  DeleteIfEqual(call);
}

template <int kSign>
void Increment(Call& call) {
  const std::optional<int64_t> by = call.args.size() == 2 ? 1 : IntegerAt(call, 2);
  if (!by) return;
  if (kSign < 0 && *by == INT64_MIN) return call.reply.Error("ERR decrement would overflow");
  Add(call, Shape::kNumber, {.action = Action::kAdd, .number = kSign * *by});
}

void GetRange(Call& call) {
  const std::optional<int64_t> first = IntegerAt(call, 2);
  const std::optional<int64_t> last = first ? IntegerAt(call, 3) : std::nullopt;
  if (last) Add(call, Shape::kString, {.action = Action::kSlice, .number = *first, .last = *last});
}

void SetRange(Call& call) {
  const std::optional<int64_t> offset = IntegerAt(call, 2);
  if (!offset) return;
  if (*offset < 0) return call.reply.Error("ERR offset is out of range");
  Add(call, Shape::kNumber, {.action = Action::kOverwrite, .number = *offset}, call.args[3]);
}

void Persist(Call& call) {
  Add(call, Shape::kApplied, {.action = Action::kExpire, .deadline_rules = Step::kIfSome});
}

constexpr auto kRead = Command::Kind::kRead;
constexpr auto kWrite = Command::Kind::kWrite;

constexpr auto kKeyCommands = std::to_array<Command>({
    {"get", 2, kRead, OnEachKey<Shape::kValue, Action::kInspect, true>},
    {"mget", -2, kRead, OnEachKey<Shape::kValues, Action::kInspect, true>, 1},
    {"exists", -2, kRead, OnEachKey<Shape::kApplied, Action::kInspect>, 1},
    {"touch", -2, kRead, OnEachKey<Shape::kApplied, Action::kInspect>, 1},
    {"type", 2, kRead, OnEachKey<Shape::kType, Action::kInspect>},
    {"strlen", 2, kRead, OnEachKey<Shape::kNumber, Action::kInspect>},
    {"getrange", 4, kRead, GetRange},
    {"substr", 4, kRead, GetRange},
    {"ttl", 2, kRead, OnEachKey<Shape::kSecondsLeft, Action::kInspect>},
    {"pttl", 2, kRead, OnEachKey<Shape::kMillisLeft, Action::kInspect>},
    {"expiretime", 2, kRead, OnEachKey<Shape::kDeadlineSeconds, Action::kInspect>},
    {"pexpiretime", 2, kRead, OnEachKey<Shape::kDeadlineMillis, Action::kInspect>},
    {"set", -3, kWrite, Set},
    {"setnx", 3, kWrite, WithOperand<Shape::kApplied, Action::kPut, Condition::kAbsent>},
    {"setex", 4, kWrite, SetEx<kEx>},
    {"psetex", 4, kWrite, SetEx<kPx>},
    {"mset", -3, kWrite, MSet, 2},
    {"getset", 3, kWrite, WithOperand<Shape::kValue, Action::kPut>},
    {"getdel", 2, kWrite, OnEachKey<Shape::kValue, Action::kDelete, true>},
    {"getex", -2, kWrite, GetEx},
    {"del", -2, kWrite, OnEachKey<Shape::kApplied, Action::kDelete>, 1},
    {"unlink", -2, kWrite, OnEachKey<Shape::kApplied, Action::kDelete>, 1},
    {"delifeq", 3, kWrite, DeleteIfEqual},
    {"delex", -2, kWrite, DelEx},
    {"incr", 2, kWrite, Increment<1>},
    {"decr", 2, kWrite, Increment<-1>},
    {"incrby", 3, kWrite, Increment<1>},
    {"decrby", 3, kWrite, Increment<-1>},
    {"incrbyfloat", 3, kWrite, WithOperand<Shape::kValue, Action::kAddFloat>},
    {"append", 3, kWrite, WithOperand<Shape::kNumber, Action::kAppend>},
    {"setrange", 4, kWrite, SetRange},
    {"expire", -3, kWrite, Expire<kEx>},
    {"pexpire", -3, kWrite, Expire<kPx>},
    {"expireat", -3, kWrite, Expire<kExAt>},
    {"pexpireat", -3, kWrite, Expire<kPxAt>},
    {"persist", 2, kWrite, Persist},
});

}  // namespace

std::span<const Command> KeyCommands() { return kKeyCommands; }

}  // namespace chord::redis
