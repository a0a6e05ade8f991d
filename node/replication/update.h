// What can be done to one key. Every front end translates to these steps, so each operation is
// written once, here.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "node/replication/ring_view.h"
#include "node/storage/record.h"

namespace chord {

// The numbers of the enums in this file travel between nodes.
enum class Outcome : uint8_t {
  kOk = 0,
  kNotFound = 1,
  kConditionFailed = 2,
  kUnknown = 3,  // The write may have been applied, or may yet be.
  // Nothing was applied:
  kNotLeader = 4,
  kUnavailable = 5,
  kOverloaded = 6,
  // Nor with these, which depend on the key's value:
  kNotInteger = 7,
  kOverflow = 8,
  kNotFloat = 9,
  kNotFinite = 10,
  kValueTooLarge = 11,
  kTooMuchWork = 12,  // An atomic update would copy more than kMostUpdateBytes.
};

// Whether the key's leader decided it, rather than being out of reach.
inline bool IsAnswer(Outcome outcome) {
  return outcome < Outcome::kUnknown || outcome > Outcome::kOverloaded;
}

inline constexpr size_t kMostUpdateBytes = 24 << 20;

struct Step {
  enum class Action : uint8_t {
    kInspect = 0,
    kSlice = 1,  // Gives the bytes from `number` to `last`; negative ones count from the end.
    kPut = 2,
    kDelete = 3,
    kExpire = 4,    // Changes only the deadline.
    kAdd = 5,       // Adds `number` to a decimal integer. A missing key counts as 0.
    kAddFloat = 6,  // Likewise with the operand, and gives the sum as its value.
    kAppend = 7,
    kOverwrite = 8,  // Writes the operand at offset `number`, padding with zeros.
  };
  enum class Condition : uint8_t { kNone = 0, kAbsent, kPresent, kRevision, kValue };
  // Where the deadline comes from, for kPut and kExpire, and for a key that kAdd creates. Other
  // actions keep it. A deadline that has passed deletes the key.
  enum class Expiry : uint8_t { kNever = 0, kKeep, kAfter, kAt };
  // More conditions for kExpire. Having no deadline counts as having the latest.
  enum DeadlineRule : uint8_t { kIfNone = 1, kIfSome = 2, kIfLater = 4, kIfSooner = 8 };

  Action action = Action::kInspect;
  Condition condition = Condition::kNone;
  Expiry expiry = Expiry::kNever;
  uint8_t deadline_rules = 0;
  bool wants_value = false;  // As it was before the step, even if a condition fails.
  int64_t number = 0;
  int64_t last = 0;
  int64_t expiry_ms = 0;
  Stamp revision;
  Record operand;   // The key's position, and the action's bytes.
  Record expected;  // For Condition::kValue.

  bool writes() const { return action > Action::kSlice; }
};

struct StepResult {
  Outcome outcome = Outcome::kOk;
  bool existed = false;  // Before the step.
  int64_t number = 0;    // The sum for kAdd; otherwise the value's length after the step.
  UnixMs expires_at = kNever;
  int64_t ttl_ms = 0;  // If it expires.
  Stamp revision;      // After the step, in an update of separate ones; 0 if the key is missing.
  Record value;        // Null unless one was asked for and there is one.
};

// What a client saw of a key, for an update that must fail if the key has been written since.
struct Guard {
  Stamp revision;  // Stamp() if it was missing.
  Stamp as_of;

  // Without a record, `purged_at` is all that is known of when the key was last deleted.
  bool Holds(const Record& current, Stamp purged_at) const;
};

// Steps that run in order, and make one change with one revision. A step that fails changes
// nothing, and the rest still run.
struct Update {
  std::vector<Step> steps;
  // Otherwise it may stop early, after one step at least, to bound its work.
  bool atomic = false;
  std::optional<Guard> guard;
  // Each step is a change of its own, with its own revision, though only the last is stored.
  bool separate = false;
};

struct Effect {
  Outcome outcome = Outcome::kOk;  // Or kTooMuchWork.
  std::vector<StepResult> steps;
  Record record;                // Null if the key is unchanged.
  std::vector<Record> earlier;  // What separate steps made before that, for watchers.
};

// `current` has not expired. `stamp` is for the first new record, and any others count on from it.
Effect Apply(const Update& update, const Record& current, RingTime now, Stamp stamp);

// Numbers as values hold them. Both take exactly what Redis does.
std::optional<int64_t> ParseInteger(std::string_view text);
std::optional<long double> ParseFloat(std::string_view text);

}  // namespace chord
