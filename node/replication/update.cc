#include "node/replication/update.h"

#include <array>
#include <cerrno>
#include <charconv>
#include <cmath>
#include <cstdlib>

#include "absl/strings/ascii.h"
#include "node/ring/limits.h"

namespace chord {
namespace {

constexpr size_t kLongestFloat = 5 << 10;

std::string FormatFloat(long double number) {
  std::array<char, kLongestFloat> digits;
  const char* end =
      std::to_chars(digits.begin(), digits.end(), number, std::chars_format::fixed, 17).ptr;
  while (end[-1] == '0') --end;
  const std::string text(digits.cbegin(), end[-1] == '.' ? end - 1 : end);
  return text == "-0" ? "0" : text;
}

// A key as the steps so far have left it. Its value is copied only to be edited or given out.
class Draft {
 public:
  Draft(const Record& current, RingTime now)
      : now_(now),
        exists_(current.live()),
        revision_(current.revision()),
        expires_at_(current.expires_at()),
        shared_(current) {}

  size_t copied_bytes() const { return copied_bytes_; }

  StepResult Run(const Step& step) {
    StepResult result{.existed = exists_};
    if (step.wants_value && exists_) result.value = Share();
    result.outcome = Meets(step) ? Act(step, result) : Outcome::kConditionFailed;
    if (step.action != Step::Action::kAdd) result.number = std::ssize(value());
    result.expires_at = expires_at_;
    if (expires_at_ != kNever) result.ttl_ms = std::max<int64_t>(expires_at_ - now_.latest, 0);
    return result;
  }

  Record Finish(PositionView position, Stamp stamp) const {
    if (!changed_) return {};
    return {exists_ ? Record::Kind::kValue : Record::Kind::kTombstone,
            position,
            value(),
            stamp,
            stamp,
            expires_at_};
  }

 private:
  std::string_view value() const { return shared_ ? shared_.value() : edited_; }

  const Record& Share() {
    if (!shared_) shared_ = Record::Unstamped({}, edited_);
    if (!std::exchange(given_out_, true)) copied_bytes_ += shared_.value().size();
    return shared_;
  }

  std::string& Edit() {
    if (shared_) {
      edited_ = std::exchange(shared_, {}).value();
      copied_bytes_ += edited_.size();
    }
    Replace({});
    return edited_;
  }

  // With a null record, the value is `edited_`.
  void Replace(Record with) {
    shared_ = std::move(with);
    given_out_ = false;
    exists_ = changed_ = true;
  }

  void Assign(std::string text) {
    edited_ = std::move(text);
    Replace({});
  }

  void Delete() {
    Assign({});
    exists_ = false;
    expires_at_ = kNever;
  }

  bool Meets(const Step& step) {
    switch (step.condition) {
      case Step::Condition::kAbsent:
        return !exists_;
      case Step::Condition::kPresent:
        return exists_;
      case Step::Condition::kRevision:
        return exists_ && !changed_ && revision_ == step.revision;
      case Step::Condition::kValue:
        return exists_ && value() == step.expected.value();
      default:
        return true;
    }
  }

  UnixMs DeadlineOf(const Step& step) const {
    switch (step.expiry) {
      case Step::Expiry::kKeep:
        return expires_at_;
      case Step::Expiry::kAfter:
        return now_.latest + std::min(step.expiry_ms, kNever - 1 - now_.latest);
      case Step::Expiry::kAt:
        return std::min(step.expiry_ms, kNever - 1);
      default:
        return kNever;
    }
  }

  void SetDeadline(const Step& step) {
    if (step.expiry == Step::Expiry::kKeep) return;
    expires_at_ = DeadlineOf(step);
    changed_ = true;
    const bool at_once = step.expiry == Step::Expiry::kAfter && step.expiry_ms <= 0;
    if (at_once || expires_at_ <= now_.earliest) Delete();
  }

  Outcome Act(const Step& step, StepResult& result) {
    const std::string_view operand = step.operand.value();
    switch (step.action) {
      case Step::Action::kPut:
        Replace(step.operand);
        SetDeadline(step);
        return Outcome::kOk;
      case Step::Action::kAdd:
        return Add(step, result.number);
      case Step::Action::kAddFloat:
        return AddFloat(operand, result.value);
      case Step::Action::kAppend:
        return Overwrite(value().size(), operand);
      case Step::Action::kOverwrite:
        return operand.empty() ? Outcome::kOk : Overwrite(step.number, operand);
      default:
        break;
    }
    if (!exists_) return Outcome::kNotFound;
    if (step.action == Step::Action::kExpire) return Expire(step);
    if (step.action == Step::Action::kDelete) Delete();
    if (step.action == Step::Action::kSlice) result.value = Slice(step.number, step.last);
    return Outcome::kOk;
  }

  Outcome Expire(const Step& step) {
    const UnixMs wanted = DeadlineOf(step);
    const int met = (expires_at_ == kNever ? Step::kIfNone : Step::kIfSome) |
                    (wanted > expires_at_ ? Step::kIfLater : 0) |
                    (wanted < expires_at_ ? Step::kIfSooner : 0);
    if ((step.deadline_rules & ~met) != 0) return Outcome::kConditionFailed;
    SetDeadline(step);
    return Outcome::kOk;
  }

  Outcome Add(const Step& step, int64_t& sum) {
    const bool creates = !exists_;
    const std::optional<int64_t> before = creates ? 0 : ParseInteger(value());
    if (!before) return Outcome::kNotInteger;
    if (__builtin_add_overflow(*before, step.number, &sum)) return Outcome::kOverflow;
    Assign(std::to_string(sum));
    if (creates) SetDeadline(step);
    return Outcome::kOk;
  }

  Outcome AddFloat(std::string_view operand, Record& sum) {
    const std::optional<long double> before = exists_ ? ParseFloat(value()) : 0;
    const std::optional<long double> addend = ParseFloat(operand);
    if (!before || !addend) return Outcome::kNotFloat;
    if (!std::isfinite(*before + *addend)) return Outcome::kNotFinite;
    Assign(FormatFloat(*before + *addend));
    sum = Share();
    return Outcome::kOk;
  }

  Outcome Overwrite(size_t offset, std::string_view bytes) {
    if (offset > kMaxValueBytes || offset + bytes.size() > kMaxValueBytes) {
      return Outcome::kValueTooLarge;
    }
    std::string& text = Edit();
    if (offset > text.size()) {
      copied_bytes_ += offset - text.size();
      text.resize(offset);
    }
    text.replace(offset, bytes.size(), bytes);
    return Outcome::kOk;
  }

  Record Slice(int64_t first, int64_t last) {
    const int64_t size = std::ssize(value());
    if (first < 0 && last < 0 && first > last) return {};
    first = first < 0 ? std::max<int64_t>(size + first, 0) : first;
    last = std::min(last < 0 ? std::max<int64_t>(size + last, 0) : last, size - 1);
    if (first > last) return {};
    copied_bytes_ += last - first + 1;
    return Record::Unstamped({}, value().substr(first, last - first + 1));
  }

  const RingTime now_;
  bool exists_;
  const Stamp revision_;
  UnixMs expires_at_;
  Record shared_;
  std::string edited_;
  bool given_out_ = false;
  bool changed_ = false;
  size_t copied_bytes_ = 0;
};

Effect ApplySeparately(const Update& update, Record current, RingTime now, Stamp stamp) {
  constexpr size_t kMostBytes = 1 << 20;
  Effect effect;
  effect.steps.reserve(update.steps.size());
  size_t bytes = 0;
  for (const Step& step : update.steps) {
    Draft draft(current, now);
    StepResult& result = effect.steps.emplace_back(draft.Run(step));
    if (Record changed = draft.Finish(current.position(), stamp)) {
      if (effect.record) effect.earlier.push_back(std::move(effect.record));
      effect.record = current = std::move(changed);
      stamp = Stamp(stamp.raw() + 1);
    }
    if (current.live()) result.revision = current.revision();
    bytes += current.encoded().size();
    if (bytes > kMostBytes) break;
  }
  return effect;
}

}  // namespace

bool Guard::Holds(const Record& current, Stamp purged_at) const {
  if (current.live()) return current.revision() == revision;
  const bool has_tombstone = current.kind() == Record::Kind::kTombstone;
  return revision == Stamp() && (has_tombstone ? current.revision() : purged_at) <= as_of;
}

Effect Apply(const Update& update, const Record& current, RingTime now, Stamp stamp) {
  if (update.separate) return ApplySeparately(update, current, now, stamp);
  Draft draft(current, now);
  Effect effect;
  effect.steps.reserve(update.steps.size());
  for (const Step& step : update.steps) {
    if (draft.copied_bytes() > kMostUpdateBytes) {
      if (update.atomic) return {.outcome = Outcome::kTooMuchWork};
      break;
    }
    effect.steps.push_back(draft.Run(step));
  }
  effect.record = draft.Finish(current.position(), stamp);
  return effect;
}

std::optional<int64_t> ParseInteger(std::string_view text) {
  constexpr size_t kLongest = 20;
  if (text == "0") return 0;
  if (text.size() > kLongest || text.starts_with('0') || text.starts_with("-0"))
    return std::nullopt;
  int64_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && end == text.end() ? std::optional(number) : std::nullopt;
}

std::optional<long double> ParseFloat(std::string_view text) {
  if (text.empty() || text.size() >= kLongestFloat || absl::ascii_isspace(text[0])) {
    return std::nullopt;
  }
  const std::string terminated(text);
  char* end = nullptr;
  errno = 0;
  const long double number = std::strtold(terminated.c_str(), &end);
  if (end != terminated.c_str() + text.size() || std::isnan(number) ||
      (errno == ERANGE && (std::isinf(number) || number == 0))) {
    return std::nullopt;
  }
  return number;
}

}  // namespace chord
