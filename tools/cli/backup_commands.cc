#include <iostream>

#include "absl/time/time.h"
#include "fmt/core.h"
#include "node/storage/file.h"
#include "tools/cli/backup_file.h"
#include "tools/cli/bulk_commands.h"
#include "tools/cli/bulk_writer.h"
#include "tools/cli/json_lines.h"
#include "tools/cli/key_progress.h"

namespace chord {
namespace {

Json ToJson(const BackupSummary& summary) {
  return {{"format", kBackupFormat},
          {"keys", summary.keys},
          {"bytes", summary.bytes},
          {"started_at_ms", summary.started_at_ms},
          {"finished_at_ms", summary.finished_at_ms}};
}

std::string Date(int64_t unix_ms) {
  return absl::FormatTime("%Y-%m-%d %H:%M:%S", absl::FromUnixMillis(unix_ms), absl::UTCTimeZone());
}

std::string SourceName(const std::string& path) { return path == "-" ? "standard input" : path; }

absl::StatusOr<BackupSummary> CheckWhole(std::istream& input, const std::string& path) {
  KeyProgress progress("checking");
  return ReadBackup(input, SourceName(path), [&](const KeyValue& entry) {
    progress.Count(entry.bytes());
    return absl::OkStatus();
  });
}

absl::Status WriteBackup(Client& client, BackupWriter& backup) {
  // While this is answered the client learns the ring, so from the first page on it can turn to
  // another node if the contacted one fails.
  absl::Status reached = client.Get("").status;
  if (!reached.ok() && !absl::IsNotFound(reached)) return reached;
  KeyProgress progress("backing up");
  return ForEachKey(client, "backup", {}, [&](const KeyValue& entry) {
    progress.Count(entry.bytes());
    return backup.Add(entry);
  });
}

// An expired key is left out, since writing it would delete the ring's key of that name.
absl::Status WriteUnexpired(std::istream& input, const std::string& path, uint64_t keys,
                            BulkWriter& writer, uint64_t& expired) {
  KeyProgress progress("restoring", keys);
  const absl::Status reading = ReadBackup(input, SourceName(path), [&](KeyValue entry) {
                                 progress.Count(entry.bytes());
                                 if (!entry.expires_at_ms || *entry.expires_at_ms > UnixMsNow())
                                   return writer.Add(std::move(entry));
                                 ++expired;
                                 return absl::OkStatus();
                               }).status();
  // A file that has changed since it was checked is no longer mere bad input.
  return writer.Finish(reading.ok() ? reading : absl::UnavailableError(reading.message()));
}

}  // namespace

absl::Status Backup(const GlobalFlags& global, const std::string& path) {
  if (path == "-") {
    return absl::InvalidArgumentError(
        "a backup is written to a file, so that it is whole or absent; for a stream, use `chord "
        "export`");
  }
  BackupWriter backup;
  CHORD_RETURN_IF_ERROR(backup.Open(path));
  if (const absl::Status status = WriteBackup(*global.NewClient(true), backup); !status.ok()) {
    return {status.code(),
            fmt::format("{}. {} was left as it was", std::string(status.message()), path)};
  }
  const absl::StatusOr<BackupSummary> summary = backup.Commit();
  if (!summary.ok()) return summary.status();
  std::cout << (global.json ? ToJson(*summary).dump()
                            : fmt::format("backed up {} keys to {} ({} bytes)", summary->keys, path,
                                          summary->bytes))
            << '\n';
  return absl::OkStatus();
}

absl::Status Verify(const GlobalFlags& global, const std::string& path) {
  std::ifstream file;
  const absl::StatusOr<std::istream*> input = OpenInput(path, file);
  if (!input.ok()) return input.status();
  const absl::StatusOr<BackupSummary> summary = CheckWhole(**input, path);
  if (!summary.ok()) return summary.status();
  std::cout << (global.json
                    ? ToJson(*summary).dump()
                    : fmt::format("{} is whole: {} keys, read from {} to {} UTC", SourceName(path),
                                  summary->keys, Date(summary->started_at_ms),
                                  Date(summary->finished_at_ms)))
            << '\n';
  return absl::OkStatus();
}

absl::Status Restore(const GlobalFlags& global, const std::string& path, bool overwrite) {
  std::ifstream file;
  const absl::StatusOr<std::istream*> source = OpenInput(path, file);
  if (!source.ok()) return source.status();
  std::istream& input = **source;
  const std::streampos start = input.tellg();
  if (start == -1) {
    return absl::InvalidArgumentError(
        "a backup is checked whole before it is restored, so it can't come from a pipe; save it to "
        "a file first");
  }
  const absl::StatusOr<BackupSummary> summary = CheckWhole(input, path);
  if (!summary.ok()) {
    return absl::InvalidArgumentError(
        fmt::format("{}. Nothing was restored", std::string(summary.status().message())));
  }
  input.clear();
  input.seekg(start);

  BulkWriter writer(global.NewClient(true),
                    overwrite ? BulkWriter::Existing::kReplace : BulkWriter::Existing::kKeep);
  uint64_t expired = 0;
  const absl::Status status = WriteUnexpired(input, path, summary->keys, writer, expired);
  if (!status.ok()) {
    return {status.code(),
            fmt::format("{}. {}; run the same command again", std::string(status.message()),
                        absl::IsUnavailable(status) ? "Nothing was restored"
                                                    : "The restore is incomplete")};
  }
  if (global.json) {
    std::cout << Json{{"restored", writer.written()}, {"kept", writer.kept()}, {"expired", expired}}
              << '\n';
    return absl::OkStatus();
  }
  std::cout << fmt::format("restored {} keys\n", writer.written());
  if (expired > 0) std::cout << fmt::format("left out {} keys that have expired\n", expired);
  if (writer.kept() > 0) {
    std::cout << fmt::format(
        "kept the ring's values of {} keys that it had already; --overwrite replaces them\n",
        writer.kept());
  }
  return absl::OkStatus();
}

}  // namespace chord
