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

absl::Status Explain(const absl::Status& status) {
  return absl::IsNotFound(status) ? Negative("key not found") : status;
}

}  // namespace

absl::Status Put(const GlobalFlags& global, const PutFlags& flags) {
  absl::StatusOr<std::string> value = flags.value ? *flags.value : ReadValue();
  if (!value.ok()) return value.status();
  Op op = Op::Put(flags.key, std::move(*value));
  if (flags.if_absent) op.kind = Op::Kind::kPutIfAbsent;
  if (flags.if_revision) op.kind = Op::Kind::kPutIfRevision;
  op.revision = flags.if_revision.value_or(0);

  const OpResult result = global.NewClient(false)->Run(std::move(op));
  const bool unmet = absl::IsFailedPrecondition(result.status);
  if (global.json && (result.status.ok() || unmet)) {
    Json object = About(flags.key);
    object["applied"] = !unmet;
    object["revision"] = std::to_string(result.revision);
    std::cout << object << '\n';
  }
  if (!unmet) return result.status;
  return Negative(result.revision == 0
                      ? "condition not met: the key doesn't exist"
                      : fmt::format("condition not met: the key has revision {}", result.revision));
}

absl::Status Get(const GlobalFlags& global, const std::string& key) {
  const OpResult result = global.NewClient(false)->Get(key);
  if (!result.status.ok()) return Explain(result.status);
  if (global.json) {
    Json object = About(key);
    SetBytes(object, "value", result.value);
    object["revision"] = std::to_string(result.revision);
    std::cout << object << '\n';
  } else {
    std::cout << result.value;
  }
  return absl::OkStatus();
}

absl::Status Delete(const GlobalFlags& global, const std::string& key) {
  const OpResult result = global.NewClient(false)->Delete(key);
  if (global.json && (result.status.ok() || absl::IsNotFound(result.status))) {
    Json object = About(key);
    object["deleted"] = result.status.ok();
    std::cout << object << '\n';
  }
  return Explain(result.status);
}

}  // namespace chord
