// However a stream is cut into pieces, it must give the same commands, within the limits.
#include <cstdlib>
#include <string>
#include <vector>

#include "node/server/redis/parser.h"

namespace chord::redis {
namespace {

// Small, so that short inputs reach them.
constexpr Parser::Limits kLimits{
    .argument_bytes = 40, .command_bytes = 120, .arguments = 8, .line_bytes = 100};
constexpr size_t kMostBuffered = kLimits.command_bytes + 32;

using Transcript = std::vector<std::pair<Parser::Event, std::vector<std::string>>>;

Transcript Parse(std::string_view input, size_t piece) {
  Parser parser(kLimits);
  Transcript transcript;
  for (size_t at = 0; at < input.size(); at += piece) {
    parser.Feed(std::string(input.substr(at, piece)));
    for (auto event = parser.Next(); event != Parser::Event::kNeedMore; event = parser.Next()) {
      transcript.push_back({event, {}});
      if (event == Parser::Event::kBroken || event == Parser::Event::kHttp) return transcript;
      if (event != Parser::Event::kCommand) continue;
      if (parser.args().empty()) std::abort();
      transcript.back().second.assign(parser.args().begin(), parser.args().end());
    }
    if (parser.buffered() > kMostBuffered) std::abort();
  }
  return transcript;
}

}  // namespace
}  // namespace chord::redis

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  if (size == 0) return 0;
  const std::string_view input(data + 1, size - 1);
  const size_t piece = 1 + static_cast<unsigned char>(data[0]) % 16;
  if (chord::redis::Parse(input, piece) != chord::redis::Parse(input, size)) std::abort();
  return 0;
}
