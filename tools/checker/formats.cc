#include "tools/checker/formats.h"

#include <map>

#include "absl/functional/function_ref.h"
#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "fmt/core.h"
#include "nlohmann/json.hpp"
#include "re2/re2.h"

namespace chord {
namespace {

using Kind = HistoryOp::Kind;
using Result = HistoryOp::Result;

constexpr std::array<std::string_view, 5> kKindNames = {"read", "write", "swap", "delete",
                                                        "append"};
constexpr std::array<std::string_view, 3> kResultNames = {"ok", "unmet", "unknown"};

// `parse` returns what is wrong with the line, or nothing.
absl::Status ForEachLine(std::istream& input,
                         absl::FunctionRef<std::string(const std::string&, int64_t)> parse) {
  int64_t number = 0;
  bool any = false;
  for (std::string line; std::getline(input, line);) {
    ++number;
    line = std::string(absl::StripAsciiWhitespace(absl::StripPrefix(line, "\xEF\xBB\xBF")));
    if (line.empty()) continue;
    any = true;
    const std::string fault = line.contains('\0') ? "it is not UTF-8 text"
                              : line.contains('\r')
                                  ? "its lines end in a bare CR; save the file with LF or CRLF"
                                  : parse(line, number);
    if (!fault.empty())
      return absl::InvalidArgumentError(fmt::format("line {}: {}", number, fault));
  }
  if (input.bad()) return absl::InvalidArgumentError("it can't be read");
  return any ? absl::OkStatus() : absl::InvalidArgumentError("it has no operations");
}

// Pairs Jepsen's invocations with their completions. Times are line numbers.
class Pairing {
 public:
  std::string Add(const std::string& type, HistoryOp event, int64_t line) {
    if (type == "invoke") {
      event.start = event.end = line;
      event.result = Result::kUnknown;
      if (!open_.emplace(event.client, history.ops.size()).second) {
        return "the process already has an operation in flight";
      }
      history.ops.push_back(std::move(event));
      return "";
    }
    const auto invoked = open_.extract(event.client);
    if (!invoked || history.ops[invoked.mapped()].kind != event.kind) {
      return "the process hasn't invoked this operation";
    }
    HistoryOp& op = history.ops[invoked.mapped()];
    op.end = line;
    if (type == "ok") {
      op.result = Result::kOk;
      if (op.kind == Kind::kRead) op.value = std::move(event.value);
    } else if (type == "fail" && op.kind == Kind::kSwap) {
      op.result = Result::kUnmet;
    } else if (type == "fail") {
      op.kind = Kind::kRead;  // With no result, it neither does nor tells anything.
    }
    return "";
  }

  History history;

 private:
  std::map<int, size_t> open_;
};

template <typename Enum, size_t kCount>
std::optional<Enum> Named(const std::array<std::string_view, kCount>& names,
                          const std::string& name) {
  const auto found = std::find(names.begin(), names.end(), name);
  if (found == names.end()) return std::nullopt;
  return static_cast<Enum>(found - names.begin());
}

}  // namespace

absl::StatusOr<History> ReadJepsenLog(std::istream& input) {
  const RE2 event(
      R"(.*jepsen\.util\s+-\s+(\d+)\s+:(invoke|ok|fail|info)\s+:(read|write|cas)\s+(.+))");
  const RE2 pair(R"(\[\s*([^\s\]]+)\s+([^\s\]]+)\s*\])");
  const RE2 nemesis(R"(jepsen\.util\s+-\s+:nemesis)");
  const auto value_of = [](const std::string& text) {
    return text == "nil" ? std::nullopt : HistoryOp::Value(text);
  };
  Pairing pairing;
  const absl::Status status =
      ForEachLine(input, [&](const std::string& line, int64_t number) -> std::string {
        if (RE2::PartialMatch(line, nemesis)) return "";
        HistoryOp op{.key = "register"};
        std::string type;
        std::string function;
        std::string value;
        if (!RE2::FullMatch(line, event, &op.client, &type, &function, &value)) {
          return "expected an event such as: INFO jepsen.util - 2 :invoke :cas [1 4]";
        }
        op.kind = function == "read"    ? Kind::kRead
                  : function == "write" ? Kind::kWrite
                                        : Kind::kSwap;
        if (op.kind == Kind::kSwap && type == "invoke") {
          std::string expected;
          if (!RE2::FullMatch(std::string(value), pair, &expected, &value))
            return "a cas needs [old new]";
          op.expected = value_of(expected);
        }
        op.value = value_of(value);
        return pairing.Add(type, std::move(op), number);
      });
  if (!status.ok()) return status;
  return std::move(pairing.history);
}

absl::StatusOr<History> ReadJepsenKv(std::istream& input) {
  const RE2 event(R"re(\{:process (\d+), :type :(invoke|ok|fail|info), :f :(get|put|append), )re"
                  R"re(:key "([^"]*)", :value (?:nil|"([^"]*)")\})re");
  Pairing pairing;
  pairing.history.initial = "";
  const absl::Status status =
      ForEachLine(input, [&](const std::string& line, int64_t number) -> std::string {
        HistoryOp op{.value = ""};
        std::string type;
        std::string function;
        if (!RE2::FullMatch(line, event, &op.client, &type, &function, &op.key, &*op.value)) {
          return R"(expected an event such as: {:process 1, :type :ok, :f :get, :key "k", :value "v"})";
        }
        op.kind = function == "get"   ? Kind::kRead
                  : function == "put" ? Kind::kWrite
                                      : Kind::kAppend;
        return pairing.Add(type, std::move(op), number);
      });
  if (!status.ok()) return status;
  return std::move(pairing.history);
}

absl::StatusOr<History> ReadHistory(std::istream& input) {
  History history;
  const absl::Status status =
      ForEachLine(input, [&](const std::string& line, int64_t) -> std::string {
        try {
          const nlohmann::json object = nlohmann::json::parse(line);
          const auto value_of = [&](const char* name) {
            return object.contains(name) ? HistoryOp::Value(object[name].get<std::string>())
                                         : std::nullopt;
          };
          const auto kind = Named<Kind>(kKindNames, object.at("op"));
          const auto result = Named<Result>(kResultNames, object.at("result"));
          if (!kind || !result) return "its op or its result is unknown";
          const HistoryOp& op = history.ops.emplace_back(
              HistoryOp{*kind, *result, object.at("key"), value_of("value"), value_of("expected"),
                        object.at("client"), object.at("start"), object.at("end")});
          if (op.kind == Kind::kAppend && !op.value) return "an append needs a value";
          return op.end < op.start ? "it ends before it starts" : "";
        } catch (const nlohmann::json::exception& error) {
          return error.what();
        }
      });
  if (!status.ok()) return status;
  return history;
}

void WriteHistory(const History& history, std::ostream& output) {
  for (const HistoryOp& op : history.ops) {
    nlohmann::ordered_json object = {
        {"client", op.client}, {"start", op.start},
        {"end", op.end},       {"op", kKindNames[static_cast<size_t>(op.kind)]},
        {"key", op.key},       {"result", kResultNames[static_cast<size_t>(op.result)]}};
    if (op.value) object["value"] = *op.value;
    if (op.expected) object["expected"] = *op.expected;
    output << object.dump() << '\n';
  }
}

}  // namespace chord
