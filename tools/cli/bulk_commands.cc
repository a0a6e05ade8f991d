#include <fstream>
#include <future>
#include <iostream>

#include "fmt/core.h"
#include "node/ring/limits.h"
#include "tools/cli/commands.h"
#include "tools/cli/json_lines.h"

namespace chord {
namespace {

constexpr size_t kBatchEntries = 8192;
constexpr size_t kBatchBytes = 8 << 20;
constexpr uint32_t kPageEntries = 10000;

// Empty at the end of the input. Of several lines with one key, only the last is kept.
absl::StatusOr<std::vector<Op>> ReadBatch(JsonLinesReader& reader, uint64_t& entries) {
  std::vector<Op> ops;
  std::unordered_map<std::string, size_t> index_of;
  for (size_t bytes = 0; ops.size() < kBatchEntries && bytes < kBatchBytes; ++entries) {
    absl::StatusOr<std::optional<KeyValue>> entry = reader.Next();
    if (!entry.ok()) return entry.status();
    if (!*entry) break;
    auto& [key, value, expires_at_ms] = **entry;
    bytes += key.size() + value.size();
    const auto [index, is_new] = index_of.try_emplace(key, ops.size());
    if (is_new) ops.emplace_back();
    Op put = Op::Put(std::move(key), std::move(value));
    ops[index->second] = expires_at_ms ? std::move(put).ExpiringAt(*expires_at_ms) : std::move(put);
  }
  return ops;
}

absl::Status CheckWholeFile(std::istream& input) {
  JsonLinesReader reader(input);
  while (true) {
    const absl::StatusOr<std::optional<KeyValue>> entry = reader.Next();
    if (!entry.ok() || !*entry) return entry.status();
  }
}

absl::Status WorstOf(const std::vector<OpResult>& results) {
  absl::Status worst;
  for (const OpResult& result : results) {
    if (absl::IsUnknown(result.status)) return result.status;
    worst.Update(result.status);
  }
  return worst;
}

// Reads the next batch while the last one is written. Only one is in flight, so a key that is
// given twice ends with its later value.
absl::Status WriteAll(Client& client, std::istream& input, uint64_t& imported, bool& applied_any) {
  JsonLinesReader reader(input);
  std::future<std::vector<OpResult>> writing;
  for (uint64_t entries = 0;;) {
    const uint64_t in_flight = entries;
    absl::StatusOr<std::vector<Op>> ops = ReadBatch(reader, entries);
    if (writing.valid()) {
      const std::vector<OpResult> results = writing.get();
      applied_any = applied_any || absl::c_any_of(results, [](auto& r) { return r.status.ok(); });
      if (absl::Status status = WorstOf(results); !status.ok()) return status;
      imported = in_flight;
    }
    if (!ops.ok() || ops->empty()) return ops.status();
    writing = std::async(std::launch::async, [&client, batch = std::move(*ops)]() mutable {
      return client.RunBatch(std::move(batch));
    });
  }
}

// Fetches the next page while it prints the last.
absl::Status ForEachEntry(const GlobalFlags& global, std::string_view what,
                          const ScanOptions& options,
                          absl::FunctionRef<void(const ScanPage::Entry&)> print) {
  const std::unique_ptr<Client> client = global.NewClient(true);
  const auto fetch = [&](const std::string& cursor) {
    return std::async(std::launch::async, [&, cursor] { return client->Scan(cursor, options); });
  };
  for (auto next = fetch(""); next.valid() && std::cout;) {
    const absl::StatusOr<ScanPage> page = next.get();
    if (!page.ok()) {
      return {page.status().code(),
              fmt::format("the {} is incomplete: {}", what, std::string(page.status().message()))};
    }
    if (!page->next_cursor.empty()) next = fetch(page->next_cursor);
    absl::c_for_each(page->entries, print);
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status Import(const GlobalFlags& global, const std::string& file) {
  std::ifstream opened;
  const absl::StatusOr<std::istream*> source = OpenInput(file, opened);
  if (!source.ok()) return source.status();
  std::istream& input = **source;
  // A pipe can't be read twice, so there a bad line is found only when it is reached.
  if (const std::streampos start = input.tellg(); start != -1) {
    if (const absl::Status status = CheckWholeFile(input); !status.ok()) {
      return absl::InvalidArgumentError(
          fmt::format("{}. Nothing was imported", std::string(status.message())));
    }
    input.clear();
    input.seekg(start);
  }

  uint64_t imported = 0;
  bool applied_any = false;
  const absl::Status status = WriteAll(*global.NewClient(true), input, imported, applied_any);
  if (!status.ok()) {
    // "Unavailable" promises that nothing was applied.
    const bool partial = absl::IsUnavailable(status) && applied_any;
    return {partial ? absl::StatusCode::kUnknown : status.code(),
            fmt::format("{}. The first {} entries were imported; it is safe to import them again",
                        std::string(status.message()), imported)};
  }
  std::cout << (global.json ? Json{{"imported", imported}}.dump()
                            : fmt::format("imported {} entries", imported))
            << '\n';
  return absl::OkStatus();
}

absl::Status Export(const GlobalFlags& global) {
  return ForEachEntry(global, "export", {.limit = kPageEntries}, [](const ScanPage::Entry& entry) {
    Json object;
    SetBytes(object, "key", entry.key);
    SetBytes(object, "value", entry.value);
    if (entry.expires_at_ms != 0)
      object["expires_at_ms"] = std::min(entry.expires_at_ms, kLatestDeadlineMs);
    std::cout << object.dump() << '\n';
  });
}

absl::Status Scan(const GlobalFlags& global, ScanOptions options) {
  options.keys_only = true;
  options.limit = kPageEntries;
  return ForEachEntry(global, "scan", options, [&](const ScanPage::Entry& entry) {
    Json object;
    if (global.json) SetBytes(object, "key", entry.key);
    std::cout << (global.json ? object.dump() : OneLine(entry.key)) << '\n';
  });
}

}  // namespace chord
