#pragma once

#include <span>
#include <string>
#include <string_view>

#include "node/replication/update.h"

namespace chord::redis {

inline constexpr size_t kMaxReplyBytes = 128 << 20;

inline constexpr std::string_view kSyntaxError = "ERR syntax error";
inline constexpr std::string_view kNotAnInteger = "ERR value is not an integer or out of range";

// How the results of a command's steps become its reply.
enum class Shape : uint8_t {
  kValue,    // Or null.
  kString,   // Or an empty one.
  kValues,   // An array of kValue.
  kOk,       // Or null, if a condition failed.
  kApplied,  // How many steps were.
  kNumber,
  kType,
  kSecondsLeft,
  kMillisLeft,
  kDeadlineSeconds,
  kDeadlineMillis,
  kBadInteger,  // GETEX looks at its argument only if the key exists.
  kBadDeadline,
};

// Appends replies in RESP2 or RESP3.
class Reply {
 public:
  Reply(std::string& out, bool resp3) : out_(&out), resp3_(resp3) {}

  void set_resp3(bool resp3) { resp3_ = resp3; }

  void Ok() { out_->append("+OK\r\n"); }
  void Status(std::string_view text) { out_->append(1, '+').append(text).append("\r\n"); }
  // Starts with its code, such as ERR. It may quote the client.
  void Error(std::string_view message);
  void Integer(int64_t number) { Header(':', number); }
  void Bulk(std::string_view bytes);
  void Text(std::string_view text);  // For people to read as it is.
  void Null() { out_->append(resp3_ ? "_\r\n" : "$-1\r\n"); }
  void NullArray() { out_->append(resp3_ ? "_\r\n" : "*-1\r\n"); }
  void Array(size_t size) { Header('*', size); }
  void Set(size_t size) { Header(resp3_ ? '~' : '*', size); }
  void Map(size_t pairs) { resp3_ ? Header('%', pairs) : Header('*', 2 * pairs); }
  void Field(std::string_view name, std::string_view value) { Bulk(name), Bulk(value); }
  void Field(std::string_view name, int64_t value) { Bulk(name), Integer(value); }
  void Encoded(std::string_view replies) { out_->append(replies); }

  void Failure(Outcome outcome);
  // `wrote` says that the steps are writes.
  void Results(Shape shape, std::span<const StepResult> results, bool wrote);

 private:
  void Header(char type, int64_t number);
  void Deadline(Shape shape, const StepResult& result);

  std::string* out_;
  bool resp3_;
};

}  // namespace chord::redis
