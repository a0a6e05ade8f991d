#include "node/server/redis/parser.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <utility>

namespace chord::redis {
namespace {

constexpr int64_t kLargestAnnouncedArgument = 512 << 20;  // Redis's own limit.
constexpr size_t kLongestLengthLine = 24;
constexpr size_t kMostArgumentsKept = 256;
constexpr char kTlsHandshakeByte = 0x16;

bool IsSpace(char c) { return std::isspace(static_cast<unsigned char>(c)) != 0; }

// Takes the escape at the start of `text`, after its backslash.
char Unescape(std::string_view& text) {
  uint8_t byte = 0;
  if (text.size() >= 3 && text[0] == 'x' &&
      std::from_chars(&text[1], &text[1] + 2, byte, 16).ptr == &text[1] + 2) {
    text.remove_prefix(3);
    return static_cast<char>(byte);
  }
  const char letter = text[0];
  text.remove_prefix(1);
  const size_t known = std::string_view("nrtba").find(letter);
  return known == std::string_view::npos ? letter : "\n\r\t\b\a"[known];
}

// As redis-cli quotes them. Returns false if the quotes don't balance.
bool SplitWords(std::string_view line, std::vector<std::string>& words) {
  while (true) {
    while (!line.empty() && IsSpace(line[0])) line.remove_prefix(1);
    if (line.empty()) return true;
    std::string& word = words.emplace_back();
    char quote = 0;
    while (!line.empty() && (quote != 0 || !IsSpace(line[0]))) {
      const char c = line[0];
      line.remove_prefix(1);
      if (quote == 0 && (c == '"' || c == '\'')) {
        quote = c;
      } else if (quote != 0 && c == quote) {
        if (!line.empty() && !IsSpace(line[0])) return false;
        quote = 0;
      } else if (c == '\\' && !line.empty() && (quote == '"' || (quote != 0 && line[0] == quote))) {
        word += Unescape(line);
      } else {
        word += c;
      }
    }
    if (quote != 0) return false;
  }
}

bool EqualsFolded(std::string_view word, std::string_view lower) {
  return std::ranges::equal(word, lower,
                            [](unsigned char a, char b) { return std::tolower(a) == b; });
}

bool IsRequestLine(std::string_view line) {
  const size_t version = line.rfind(" HTTP/");
  const size_t target = line.find(' ');
  return version != std::string_view::npos && target < version &&
         line.find(' ', target + 1) == version &&
         (line[target + 1] == '/' || line[target + 1] == '*' || line.find("://") < version);
}

}  // namespace

void Parser::Feed(std::string bytes) {
  if (start_ > buffer_.size() / 2) {
    buffer_.erase(0, start_);
    cursor_ -= std::exchange(start_, 0);
  }
  if (buffer_.empty()) {
    buffer_ = std::move(bytes);
  } else {
    buffer_.append(bytes);
  }
}

Parser::Event Parser::Next() {
  while (true) {
    const std::optional<Event> event = arguments_left_ == 0 ? ReadStart() : ReadArgument();
    if (event) return *event;
  }
}

Parser::Event Parser::Fail(Event event, std::string error) {
  error_ = std::move(error);
  skipping_ = true;
  return event;
}

// An idle connection keeps nothing of the large commands that it once sent.
Parser::Event Parser::NeedMore() {
  if (skipping_) start_ = cursor_;
  if (buffer_.capacity() > 4 * buffered()) {
    std::string(buffer_, start_).swap(buffer_);
    cursor_ -= std::exchange(start_, 0);
  }
  if (spans_.capacity() > kMostArgumentsKept && (arguments_left_ == 0 || skipping_)) {
    spans_ = decltype(spans_)();
  }
  if (args_.capacity() > kMostArgumentsKept) args_ = decltype(args_)();
  words_ = decltype(words_)();
  return Event::kNeedMore;
}

std::optional<Parser::Event> Parser::ReadLength(int64_t most, const char* complaint,
                                                int64_t& length) {
  const std::string_view line = std::string_view(buffer_).substr(cursor_ + 1, kLongestLengthLine);
  const auto [end, error] = std::from_chars(line.begin(), line.end(), length);
  const std::string_view rest(end, line.end());
  if (line.size() < kLongestLengthLine && (rest.empty() || rest == "\r" || line == "-")) {
    return NeedMore();
  }
  if (error != std::errc() || !rest.starts_with("\r\n") || length > most) {
    return Fail(Event::kBroken, complaint);
  }
  cursor_ = end + 2 - buffer_.data();
  return std::nullopt;
}

std::optional<Parser::Event> Parser::ReadStart() {
  start_ = cursor_;
  skipping_ = false;
  if (cursor_ == buffer_.size()) return NeedMore();
  if (buffer_[cursor_] != '*') return ReadInline();
  int64_t count = 0;
  if (const auto event = ReadLength(INT32_MAX, "Protocol error: invalid multibulk length", count)) {
    return event;
  }
  first_ = false;
  spans_.clear();
  arguments_left_ = std::max<int64_t>(count, 0);
  if (arguments_left_ <= limits_.arguments) return std::nullopt;
  return Fail(Event::kRefused,
              "a command may have " + std::to_string(limits_.arguments) + " arguments at most");
}

std::optional<Parser::Event> Parser::ReadInline() {
  const std::string_view rest = std::string_view(buffer_).substr(cursor_, limits_.line_bytes);
  if (first_ && rest[0] == kTlsHandshakeByte) return Fail(Event::kBroken, "this port has no TLS");
  const std::string_view line = rest.substr(0, rest.find('\n'));
  if (line.size() == limits_.line_bytes) {
    return Fail(Event::kBroken, "Protocol error: too big inline request");
  }
  if (line.size() == rest.size()) return NeedMore();
  cursor_ += line.size() + 1;
  if (std::exchange(first_, false) && IsRequestLine(line)) return Event::kHttp;
  words_.clear();
  if (!SplitWords(line, words_)) {
    return Fail(Event::kBroken, "Protocol error: unbalanced quotes in request");
  }
  if (words_.empty()) return std::nullopt;
  if (EqualsFolded(words_[0], "post") || EqualsFolded(words_[0], "host:")) return Event::kHttp;
  args_.assign(words_.begin(), words_.end());
  return Event::kCommand;
}

std::optional<Parser::Event> Parser::ReadArgument() {
  if (!bytes_left_) {
    if (cursor_ == buffer_.size()) return NeedMore();
    if (buffer_[cursor_] != '$') {
      return Fail(Event::kBroken,
                  std::string("Protocol error: expected '$', got '") + buffer_[cursor_] + "'");
    }
    constexpr const char* kComplaint = "Protocol error: invalid bulk length";
    int64_t length = 0;
    if (const auto event = ReadLength(kLargestAnnouncedArgument, kComplaint, length)) return event;
    if (length < 0) return Fail(Event::kBroken, kComplaint);
    bytes_left_ = length;
    const bool large = *bytes_left_ > limits_.argument_bytes;
    if (!skipping_ && (large || cursor_ - start_ + length > limits_.command_bytes)) {
      const size_t limit = large ? limits_.argument_bytes : limits_.command_bytes;
      return Fail(Event::kRefused, std::string(large ? "a value" : "the command") +
                                       " is too large: the limit is " +
                                       std::to_string(limit >> 20) + " MiB");
    }
  }
  if (skipping_) {
    const size_t skipped = std::min(*bytes_left_, buffer_.size() - cursor_);
    cursor_ += skipped;
    *bytes_left_ -= skipped;
  }
  const size_t end = cursor_ + *bytes_left_;
  if (buffer_.size() < end + 2) return NeedMore();
  if (buffer_[end] != '\r' || buffer_[end + 1] != '\n') {
    return Fail(Event::kBroken, "Protocol error: a bulk string is not as long as it says");
  }
  if (!skipping_) spans_.emplace_back(cursor_ - start_, *bytes_left_);
  cursor_ = end + 2;
  bytes_left_.reset();
  if (--arguments_left_ > 0 || skipping_) return std::nullopt;
  args_.clear();
  for (const auto& [offset, size] : spans_) args_.emplace_back(&buffer_[start_ + offset], size);
  return Event::kCommand;
}

}  // namespace chord::redis
