#include "tools/checker/history.h"

#include "absl/strings/escaping.h"
#include "fmt/core.h"

namespace chord {
namespace {

std::string Quote(const HistoryOp::Value& value) {
  constexpr size_t kMostShown = 60;
  if (!value) return "nothing";
  return fmt::format("\"{}{}\"", absl::CHexEscape(value->substr(0, kMostShown)),
                     value->size() > kMostShown ? "..." : "");
}

std::string Action(const HistoryOp& op) {
  switch (op.kind) {
    case HistoryOp::Kind::kRead:
      return fmt::format("read {} as {}", Quote(op.key), Quote(op.value));
    case HistoryOp::Kind::kWrite:
      return fmt::format("write {} as {}", Quote(op.key), Quote(op.value));
    case HistoryOp::Kind::kSwap:
      return fmt::format("swap {} from {} to {}", Quote(op.key), Quote(op.expected),
                         Quote(op.value));
    case HistoryOp::Kind::kDelete:
      return "delete " + Quote(op.key);
    case HistoryOp::Kind::kAppend:
      return fmt::format("append {} to {}", Quote(op.value), Quote(op.key));
  }
  return "";
}

}  // namespace

std::string Describe(const HistoryOp& op) {
  const char* result = op.result == HistoryOp::Result::kOk      ? "ok"
                       : op.result == HistoryOp::Result::kUnmet ? "unmet"
                                                                : "unknown";
  return fmt::format("client {} [{}, {}] {}: {}", op.client, op.start, op.end, Action(op), result);
}

}  // namespace chord
