#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "node/storage/file.h"
#include "node/storage/store.h"

namespace chord {

// The log of changes that the table may not have on disk yet, in numbered files. A file is a run
// of checksummed frames, one for each sync, so a crash can tear only the very last frame.
// docs/storage.md has the bytes. Not thread-safe.
class Journal {
 public:
  using FileNumber = uint64_t;

  struct End {
    Lsn lsn = 0;
    FileNumber next_file = 1;
  };

  // Passes every change above `after` to `apply`, a frame at a time, from file `first_file` on
  // (0 if the store is new). A torn last frame is left out, since nobody was told of it. Damage
  // anywhere else, or a missing file, is DataLoss.
  static absl::StatusOr<End> Replay(
      const std::filesystem::path& dir, FileNumber first_file, Lsn after,
      absl::FunctionRef<absl::Status(std::vector<Record>, Lsn last)> apply);

  // These may be called while another thread appends to a later file.
  static void RetireFilesBelow(const std::filesystem::path& dir, FileNumber number);
  static void KeepOneSpare(const std::filesystem::path& dir);

  explicit Journal(std::filesystem::path dir);

  // Later frames go to this file, which is durable on return.
  absl::Status StartFile(FileNumber number);

  // Makes encoded records durable. `last` is the Lsn of the last one.
  absl::Status Append(std::string_view records, Lsn last);

 private:
  static constexpr size_t kBlockBytes = 4096;
  struct alignas(kBlockBytes) Block {
    std::array<char, kBlockBytes> bytes;
  };

  char* buffer() { return buffer_.front().bytes.data(); }
  absl::Status Buffer(std::string_view bytes);
  // In whole blocks, so the last one is written again with the next frame.
  absl::Status WriteBuffer(size_t zeros_ahead);

  std::filesystem::path dir_;
  File file_;
  uint64_t salt_ = 0;
  std::vector<Block> buffer_;
  size_t buffered_ = 0;
  size_t offset_ = 0;  // Of the buffer.
  size_t file_size_ = 0;
};

}  // namespace chord
