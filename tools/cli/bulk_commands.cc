#include "tools/cli/bulk_commands.h"

#include <fstream>
#include <future>
#include <iostream>

#include "fmt/core.h"
#include "node/storage/file.h"
#include "tools/cli/bulk_writer.h"
#include "tools/cli/json_lines.h"
#include "tools/cli/key_progress.h"
#include "tools/cli/redis_connection.h"

namespace chord {
namespace {

constexpr uint32_t kPageEntries = 10000;

absl::Status ForEachLine(std::istream& input, KeyProgress progress,
                         absl::FunctionRef<absl::Status(KeyValue)> visit) {
  for (JsonLinesReader reader(input);;) {
    absl::StatusOr<std::optional<KeyValue>> entry = reader.Next();
    if (!entry.ok() || !*entry) return entry.status();
    progress.Count((*entry)->bytes());
    CHORD_RETURN_IF_ERROR(visit(std::move(**entry)));
  }
}

absl::Status ImportFile(const GlobalFlags& global, const std::string& file) {
  std::ifstream opened;
  const absl::StatusOr<std::istream*> source = OpenInput(file, opened);
  if (!source.ok()) return source.status();
  std::istream& input = **source;
  uint64_t entries = 0;
  // A pipe can't be read twice, so there a bad line is found only when it is reached.
  if (const std::streampos start = input.tellg(); start != -1) {
    const absl::Status status = ForEachLine(input, KeyProgress("checking"), [&](const KeyValue&) {
      ++entries;
      return absl::OkStatus();
    });
    if (!status.ok()) {
      return absl::InvalidArgumentError(
          fmt::format("{}. Nothing was imported", std::string(status.message())));
    }
    input.clear();
    input.seekg(start);
  }

  BulkWriter writer(global.NewClient(true), BulkWriter::Existing::kReplace);
  const absl::Status status =
      writer.Finish(ForEachLine(input, KeyProgress("importing", entries),
                                [&](KeyValue entry) { return writer.Add(std::move(entry)); }));
  if (!status.ok()) {
    return {status.code(),
            fmt::format("{}. The first {} entries were imported; it is safe to import them again",
                        std::string(status.message()), writer.written())};
  }
  std::cout << (global.json ? Json{{"imported", writer.written()}}.dump()
                            : fmt::format("imported {} entries", writer.written()))
            << '\n';
  return absl::OkStatus();
}

absl::Status PrintLine(const std::string& line) {
  return std::cout << line << '\n' ? absl::OkStatus()
                                   : absl::UnknownError("can't write to standard output");
}

}  // namespace

// Fetches the next page while the last is visited.
absl::Status ForEachKey(Client& client, std::string_view what, ScanOptions options,
                        absl::FunctionRef<absl::Status(const KeyValue&)> visit) {
  options.limit = kPageEntries;
  const auto fetch = [&](const std::string& cursor) {
    return std::async(std::launch::async, [&, cursor] { return client.Scan(cursor, options); });
  };
  for (auto next = fetch(""); next.valid();) {
    absl::StatusOr<ScanPage> page = next.get();
    if (!page.ok()) {
      return {page.status().code(),
              fmt::format("the {} is incomplete: {}", what, std::string(page.status().message()))};
    }
    if (!page->next_cursor.empty()) next = fetch(page->next_cursor);
    for (auto& [key, value, revision, deadline] : page->entries) {
      CHORD_RETURN_IF_ERROR(visit({std::move(key), std::move(value),
                                   deadline == 0 ? std::nullopt : std::optional(deadline)}));
    }
  }
  return absl::OkStatus();
}

absl::Status Import(const GlobalFlags& global, const std::string& source,
                    const std::string& password_file) {
  if (IsUrl(source)) return ImportRedis(global, source, password_file);
  if (!password_file.empty())
    return absl::InvalidArgumentError("--password-file is only for a redis:// source");
  return ImportFile(global, source);
}

absl::Status Export(const GlobalFlags& global) {
  // On a terminal the lines show the progress themselves, and a count would garble them.
  std::optional<KeyProgress> progress;
  if (isatty(STDOUT_FILENO) == 0) progress.emplace("exporting");
  return ForEachKey(*global.NewClient(true), "export", {}, [&](const KeyValue& entry) {
    if (progress) progress->Count(entry.bytes());
    return PrintLine(ToJsonLine(entry));
  });
}

absl::Status Scan(const GlobalFlags& global, ScanOptions options) {
  options.keys_only = true;
  return ForEachKey(*global.NewClient(true), "scan", std::move(options),
                    [&](const KeyValue& entry) {
                      Json object;
                      if (global.json) SetBytes(object, "key", entry.key);
                      return PrintLine(global.json ? object.dump() : OneLine(entry.key));
                    });
}

}  // namespace chord
