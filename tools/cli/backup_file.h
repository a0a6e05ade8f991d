// The bytes of a backup, as docs/backup.md describes them.
#pragma once

#include <istream>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "tools/cli/atomic_file.h"
#include "tools/cli/key_value.h"

namespace chord {

inline constexpr int kBackupFormat = 1;
// What a backup of any format starts with. Its number and a line feed follow.
inline constexpr std::string_view kBackupSignature = "ChordKV backup, format ";

struct BackupSummary {
  uint64_t keys = 0;
  int64_t started_at_ms = 0;
  int64_t finished_at_ms = 0;
  // The size of the file.
  uint64_t bytes = 0;
};

class BackupWriter {
 public:
  absl::Status Open(const std::string& path);
  absl::Status Add(const KeyValue& entry);
  // Only now does the file appear.
  absl::StatusOr<BackupSummary> Commit();

 private:
  absl::Status WriteBlock(uint8_t kind);
  absl::Status Write(std::string_view bytes);

  AtomicFile file_;
  std::string block_;
  uint64_t check_ = 0;
  BackupSummary summary_;
};

// Visits each entry once its block has been checked, until `visit` fails. Only an OK result says
// that the backup is whole. InvalidArgument says what is wrong with it, calling it `name`.
absl::StatusOr<BackupSummary> ReadBackup(std::istream& input, const std::string& name,
                                         absl::FunctionRef<absl::Status(KeyValue)> visit);

}  // namespace chord
