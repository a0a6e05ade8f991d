#include <iostream>

#include "fmt/core.h"
#include "node/ring/limits.h"
#include "tools/cli/commands.h"
#include "tools/cli/json_lines.h"

namespace chord {
namespace {

// Stops just past the limit, so that endless input is refused too.
absl::StatusOr<std::string> ReadValue() {
  constexpr std::streamsize kPiece = 64 << 10;
  std::string value;
  while (std::cin && value.size() <= kMaxValueBytes) {
    const size_t size = value.size();
    value.resize(size + kPiece);
    value.resize(size + std::cin.read(value.data() + size, kPiece).gcount());
  }
  if (std::cin.bad()) return absl::InvalidArgumentError("can't read the value from standard input");
  return value;
}

Json About(const std::string& key) {
  Json object;
  SetBytes(object, "key", key);
  return object;
}

absl::Status Explain(const OpResult& result) {
  if (absl::IsNotFound(result.status)) return Negative("key not found");
  if (!absl::IsFailedPrecondition(result.status)) return result.status;
  return Negative(result.revision == 0
                      ? "condition not met: the key doesn't exist"
                      : fmt::format("condition not met: the key has revision {}", result.revision));
}

void SetVersion(Json& object, uint64_t revision, int64_t expires_at_ms) {
  object["revision"] = std::to_string(revision);
  if (expires_at_ms != 0) object["expires_at_ms"] = expires_at_ms;
}

}  // namespace

absl::Status Write(const GlobalFlags& global, Op op, bool has_value) {
  if (op.kind == Op::Kind::kPut && !has_value) {
    absl::StatusOr<std::string> value = ReadValue();
    if (!value.ok()) return value.status();
    op.value = std::move(*value);
  }
  const Op::Kind kind = op.kind;
  Json object = About(op.key);
  const OpResult result = global.NewClient(false)->Run(std::move(op));
  absl::Status status = Explain(result);
  if (!status.ok() && !absl::IsNotFound(status)) return status;
  if (kind == Op::Kind::kIncrement) {
    object["value"] = std::to_string(result.sum);
    if (!global.json) std::cout << result.sum << '\n';
  } else {
    object[kind == Op::Kind::kDelete ? "deleted" : "applied"] = status.ok();
  }
  if (kind != Op::Kind::kDelete || result.revision != 0)
    SetVersion(object, result.revision, result.expires_at_ms);
  if (global.json) std::cout << object << '\n';
  return status;
}

absl::Status Get(const GlobalFlags& global, Op op) {
  Json object = About(op.key);
  const OpResult result = global.NewClient(false)->Run(std::move(op));
  if (!result.status.ok()) return Explain(result);
  if (global.json) {
    SetBytes(object, "value", result.value);
    SetVersion(object, result.revision, result.expires_at_ms);
    std::cout << object << '\n';
  } else {
    std::cout << result.value;
  }
  return absl::OkStatus();
}

absl::Status Watch(const GlobalFlags& global, const std::string& key, uint64_t most_states) {
  const std::unique_ptr<Client> client = global.NewClient(true);
  const std::unique_ptr<Watcher> watcher = client->Watch(key);
  for (uint64_t printed = 0; printed < most_states && std::cout; ++printed) {
    const absl::StatusOr<KeyState> state = watcher->Next();
    if (!state.ok()) return state.status();
    if (global.json) {
      Json object = About(key);
      object["exists"] = state->exists;
      if (state->exists) SetBytes(object, "value", state->value);
      SetVersion(object, state->revision, state->expires_at_ms);
      std::cout << object << std::endl;
    } else {
      std::cout << state->revision
                << (state->exists ? " value " + OneLine(state->value) : " missing") << std::endl;
    }
  }
  return absl::OkStatus();
}

}  // namespace chord
