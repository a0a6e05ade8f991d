#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace chord::redis {

using Args = std::span<const std::string_view>;

// Cuts a client's bytes into commands: RESP arrays of bulk strings, or inline lines. The time and
// memory that it takes grow only with the bytes that have arrived, whatever they announce.
class Parser {
 public:
  struct Limits {
    size_t argument_bytes = 16 << 20;
    size_t command_bytes = 64 << 20;
    size_t arguments = 1 << 20;
    size_t line_bytes = 64 << 10;
  };
  enum class Event : uint8_t {
    kNeedMore,
    kCommand,
    kRefused,  // A command is too large. The rest of it is skipped as it arrives.
    kBroken,   // Nothing after this can be understood.
    kHttp,     // Likewise, and it is probably a web page's doing.
  };

  Parser() = default;
  explicit Parser(const Limits& limits) : limits_(limits) {}

  // Between commands.
  void set_limits(const Limits& limits) { limits_ = limits; }

  void Feed(std::string bytes);
  Event Next();

  // After kCommand, until the next call of Feed or Next. Never empty.
  Args args() const { return args_; }
  // After kRefused or kBroken.
  const std::string& error() const { return error_; }
  size_t buffered() const { return buffer_.size() - start_; }

 private:
  // Each of these returns nothing if parsing can go on.
  std::optional<Event> ReadStart();
  std::optional<Event> ReadInline();
  std::optional<Event> ReadArgument();
  // Reads the number on a line such as "*3".
  std::optional<Event> ReadLength(int64_t most, const char* complaint, int64_t& length);

  Event Fail(Event event, std::string error);
  Event NeedMore();

  Limits limits_;
  std::string buffer_;
  size_t start_ = 0;   // Of the command.
  size_t cursor_ = 0;  // What comes before it is parsed.
  size_t arguments_left_ = 0;
  std::optional<size_t> bytes_left_;  // Of the argument, once its length is read.
  bool skipping_ = false;
  bool first_ = true;
  std::vector<std::pair<uint32_t, uint32_t>> spans_;  // From `start_`.
  std::vector<std::string> words_;                    // Of an inline command.
  std::vector<std::string_view> args_;
  std::string error_;
};

}  // namespace chord::redis
