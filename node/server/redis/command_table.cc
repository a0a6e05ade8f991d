#include <array>
#include <cstdint>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "fmt/core.h"
#include "node/server/redis/command.h"

namespace chord::redis {

bool Call::Is(size_t index, std::string_view word) const {
  return std::ranges::equal(args[index], word, {}, absl::ascii_tolower);
}

void Call::WrongArity(std::string_view full_name) {
  reply.Error(fmt::format("ERR wrong number of arguments for '{}' command", full_name));
}

void Call::UnknownSubcommand() {
  reply.Error(fmt::format(
      "ERR unknown subcommand '{}', or wrong number of arguments. ChordKV has only part of {}",
      args[1].substr(0, 128), absl::AsciiStrToUpper(std::string(name))));
}

std::span<const Command> AllCommands() {
  static const auto* const all = [] {
    auto* commands = new std::vector<Command>;
    for (const auto part : {KeyCommands(), KeyspaceCommands(), TransactionCommands(),
                            ConnectionCommands(), ServerCommands(), ClusterCommands()}) {
      commands->insert(commands->end(), part.begin(), part.end());
    }
    return commands;
  }();
  return *all;
}

const Command* FindCommand(std::string_view name) {
  static const auto* const by_name = [] {
    auto* index = new absl::flat_hash_map<std::string_view, const Command*>;
    for (const Command& command : AllCommands()) index->emplace(command.name, &command);
    return index;
  }();
  std::array<char, 16> lower;
  if (name.size() > lower.size()) return nullptr;
  std::ranges::transform(name, lower.begin(), absl::ascii_tolower);
  const auto found = by_name->find(std::string_view(lower.data(), name.size()));
  return found == by_name->end() ? nullptr : found->second;
}

}  // namespace chord::redis
