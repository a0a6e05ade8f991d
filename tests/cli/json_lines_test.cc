#include "tools/cli/json_lines.h"

#include <sstream>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace chord {
namespace {

using testing::HasSubstr;

// "key=value;" for each entry, and then any error.
std::string Read(const std::string& text) {
  std::istringstream input(text);
  JsonLinesReader reader(input);
  std::string read;
  while (true) {
    const absl::StatusOr<std::optional<KeyValue>> entry = reader.Next();
    if (!entry.ok() || !*entry) return read + std::string(entry.status().message());
    read += (*entry)->key + "=" + (*entry)->value + ";";
  }
}

TEST(JsonLines, ReadsFilesAsPeopleSaveThem) {
  const std::string a = R"({"key":"a","value":"1"})";
  const std::string b = R"( {"value": "é", "key": "b", "revision": "7"} )";
  EXPECT_EQ(Read(a + "\n" + b + "\n"), "a=1;b=é;");
  EXPECT_EQ(Read(a + "\n" + b), "a=1;b=é;");
  EXPECT_EQ(Read("\xEF\xBB\xBF" + a + "\r\n\r\n \t\n" + b + "\r\n\r\n"), "a=1;b=é;");
  EXPECT_EQ(Read(""), "");
}

TEST(JsonLines, ReadsLinesOfAnyLength) {
  for (size_t size = 4060; size < 4080; ++size) {
    const std::string value(size, 'x');
    const std::string line = R"({"key":"a","value":")" + value + "\"}";
    EXPECT_EQ(Read(line + "\n" + line), "a=" + value + ";a=" + value + ";");
  }
}

TEST(JsonLines, AnyBytesSurviveARoundTrip) {
  for (const std::string& bytes :
       std::vector<std::string>{"", {"a\0\n\"", 4}, "\xff\xfe", "\xed\xa0\x80"}) {
    EXPECT_EQ(Read(ToJsonLine({bytes, bytes})), bytes + "=" + bytes + ";");
  }
  for (int byte = 0; byte < 256; ++byte) {
    const std::string bytes(1, static_cast<char>(byte));
    const absl::StatusOr<KeyValue> entry =
        JsonLinesReader::Parse(ToJsonLine({"k", bytes, INT64_MAX}));
    ASSERT_TRUE(entry.ok()) << byte;
    EXPECT_EQ(entry->value, bytes);
    EXPECT_EQ(entry->expires_at_ms, kLatestDeadlineMs);
  }
}

TEST(JsonLines, NamesTheLineAndTheCause) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {R"({"key":"a")", "invalid JSON"},
      {R"({"key":"a","value":""}{"key":"b","value":""})", "invalid JSON"},
      {"{}\r{}", "bare CR"},
      {R"([{"key":"a","value":"1"}])", "one object, not array"},
      {R"({"key":"a"})", R"(one of "value" and "value_base64")"},
      {R"({"key":"a","key_base64":"YQ==","value":""})", R"(one of "key" and "key_base64")"},
      {R"({"key":"a","value":1})", "must be a string, not number"},
      {R"({"key":"a","value":"","expires_at_ms":1e999})", "out of range"},
      {R"({"key":"a","value_base64":"!"})", "not valid base64"},
      {R"({"key":"a","value":"","expires_at_ms":1800000000})", "milliseconds since 1970"},
      {R"({"key":"a","value":"","expires_at_ms":18446744073709551615})", "to 9999"},
      {R"({"key":"a","value":"","expires_at_ms":"soon"})", "milliseconds since 1970"},
      {"{\"key\":\"caf\xe9\",\"value\":\"\"}", "not UTF-8"},
      {{"\xff\xfe{\0", 4}, "not UTF-8"},
      {R"({"value":"","key":")" + std::string(65537, 'k') + "\"}", "64 KiB"},
  };
  for (const auto& [line, cause] : cases) {
    EXPECT_THAT(Read("\n" + line), testing::AllOf(HasSubstr("line 2: "), HasSubstr(cause)));
  }
}

}  // namespace
}  // namespace chord
