// The commands that move a ring's keys to and from backups, and in from Redis.
#pragma once

#include <string>

#include "absl/functional/function_ref.h"
#include "tools/cli/commands.h"
#include "tools/cli/key_value.h"

namespace chord {

// Visits the keys of a scan, until `visit` fails. `what` names the job in an error.
absl::Status ForEachKey(Client& client, std::string_view what, ScanOptions options,
                        absl::FunctionRef<absl::Status(const KeyValue&)> visit);

absl::Status Backup(const GlobalFlags& global, const std::string& path);
absl::Status Verify(const GlobalFlags& global, const std::string& path);
absl::Status Restore(const GlobalFlags& global, const std::string& path, bool overwrite);

// `source` is a JSON Lines file, or the URL of a Redis.
absl::Status Import(const GlobalFlags& global, const std::string& source,
                    const std::string& password_file);
absl::Status ImportRedis(const GlobalFlags& global, const std::string& url,
                         const std::string& password_file);

}  // namespace chord
