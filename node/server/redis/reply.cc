#include "node/server/redis/reply.h"

#include <array>
#include <charconv>

namespace chord::redis {
namespace {

bool Failed(const StepResult& result) { return result.outcome > Outcome::kConditionFailed; }
bool Applied(const StepResult& result) { return result.outcome == Outcome::kOk; }

}  // namespace

void Reply::Header(char type, int64_t number) {
  std::array<char, 24> line{type};
  char* end = std::to_chars(&line[1], line.end() - 2, number).ptr;
  out_->append(line.data(), std::copy_n("\r\n", 2, end));
}

void Reply::Error(std::string_view message) {
  out_->push_back('-');
  // Or what it quotes could pass for another reply.
  for (const char c : message) out_->push_back(c == '\r' || c == '\n' ? ' ' : c);
  out_->append("\r\n");
}

void Reply::Bulk(std::string_view bytes) {
  constexpr size_t kFraming = 32;
  if (out_->capacity() < bytes.size()) out_->reserve(out_->size() + bytes.size() + kFraming);
  Header('$', std::ssize(bytes));
  out_->append(bytes).append("\r\n");
}

void Reply::Text(std::string_view text) {
  if (!resp3_) return Bulk(text);
  Header('=', std::ssize(text) + 4);
  out_->append("txt:").append(text).append("\r\n");
}

// Cluster clients retry TRYAGAIN by themselves. No client knows UNKNOWN, so none retries that.
void Reply::Failure(Outcome outcome) {
  switch (outcome) {
    case Outcome::kUnknown:
      return Error("UNKNOWN the write may have been applied, or may yet be; read to find out");
    case Outcome::kOverloaded:
      return Error("TRYAGAIN the node is overloaded; nothing was applied");
    case Outcome::kNotInteger:
      return Error(kNotAnInteger);
    case Outcome::kOverflow:
      return Error("ERR increment or decrement would overflow");
    case Outcome::kNotFloat:
      return Error("ERR value is not a valid float");
    case Outcome::kNotFinite:
      return Error("ERR increment would produce NaN or Infinity");
    case Outcome::kValueTooLarge:
      return Error("ERR string exceeds maximum allowed size (16 MiB)");
    case Outcome::kTooMuchWork:
      return Error(
          "ERR the reply would be too large: the limit is 128 MiB, or 24 MiB in a transaction");
    default:
      return Error("TRYAGAIN the key is unavailable; nothing was applied");
  }
}

void Reply::Results(Shape shape, std::span<const StepResult> results, bool wrote) {
  if (const auto failure = absl::c_find_if(results, Failed); failure != results.end()) {
    const bool changed_some = wrote && absl::c_any_of(results, [](const StepResult& result) {
                                return Applied(result) || result.outcome == Outcome::kUnknown;
                              });
    return Failure(changed_some ? Outcome::kUnknown : failure->outcome);
  }
  const StepResult& first = results.front();
  switch (shape) {
    case Shape::kValues: {
      size_t bytes = 0;
      for (const StepResult& result : results)
        bytes += result.value ? result.value.value().size() : 0;
      if (bytes > kMaxReplyBytes) return Failure(Outcome::kTooMuchWork);
      Array(results.size());
    }
      [[fallthrough]];
    case Shape::kValue:
      for (const StepResult& result : results) result.value ? Bulk(result.value.value()) : Null();
      return;
    case Shape::kString:
      return Bulk(first.value ? first.value.value() : "");
    case Shape::kOk:
      return Applied(first) ? Ok() : Null();
    case Shape::kApplied:
      return Integer(absl::c_count_if(results, Applied));
    case Shape::kNumber:
      return Integer(first.number);
    case Shape::kType:
      return Status(first.existed ? "string" : "none");
    case Shape::kBadInteger:
      return first.existed ? Error(kNotAnInteger) : Null();
    case Shape::kBadDeadline:
      return first.existed ? Error("ERR invalid expire time in 'getex' command") : Null();
    default:
      return Deadline(shape, first);
  }
}

void Reply::Deadline(Shape shape, const StepResult& result) {
  if (!result.existed) return Integer(-2);
  if (result.expires_at == kNever) return Integer(-1);
  const bool left = shape == Shape::kSecondsLeft || shape == Shape::kMillisLeft;
  const int64_t ms = left ? result.ttl_ms : result.expires_at;
  const bool in_ms = shape == Shape::kMillisLeft || shape == Shape::kDeadlineMillis;
  Integer(in_ms ? ms : ms / 1000 + (ms % 1000 >= 500 ? 1 : 0));
}

}  // namespace chord::redis
