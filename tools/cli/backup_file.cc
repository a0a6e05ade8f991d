#include "tools/cli/backup_file.h"

#include <xxhash.h>

#include <boost/endian/buffers.hpp>
#include <cstring>

#include "absl/strings/ascii.h"
#include "fmt/core.h"
#include "node/ring/limits.h"
#include "node/storage/file.h"

namespace chord {
namespace {

using U32 = boost::endian::little_uint32_buf_t;
using U64 = boost::endian::little_uint64_buf_t;
using I64 = boost::endian::little_int64_buf_t;

constexpr uint8_t kEntriesBlock = 1;
constexpr uint8_t kEndBlock = 2;

struct BlockHead {
  uint8_t kind;
  U32 body_bytes;
};
struct EntryHead {
  U32 key_bytes;
  U32 value_bytes;
  I64 expires_at_ms;
};
struct End {
  U64 keys;
  I64 started_at_ms;
  I64 finished_at_ms;
};
static_assert(sizeof(BlockHead) == 5 && sizeof(EntryHead) == 16 && sizeof(End) == 24);

// A block ends with the entry that takes it past this.
constexpr size_t kFullBlockBytes = 1 << 20;
constexpr size_t kLargestBodyBytes = 18 << 20;
static_assert(kFullBlockBytes + sizeof(EntryHead) + kMaxKeyBytes + kMaxValueBytes <=
              kLargestBodyBytes);

template <typename Fixed>
std::string_view BytesOf(const Fixed& fixed) {
  return {reinterpret_cast<const char*>(&fixed), sizeof(fixed)};
}

// Moves the start of `bytes` into `fixed`, if there are enough.
template <typename Fixed>
bool Take(std::string_view& bytes, Fixed& fixed) {
  if (bytes.size() < sizeof(fixed)) return false;
  std::memcpy(&fixed, bytes.data(), sizeof(fixed));
  bytes.remove_prefix(sizeof(fixed));
  return true;
}

// Each check is seeded with the one before it, so a block is good only in its own place.
uint64_t CheckOf(std::string_view bytes, uint64_t previous) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), previous);
}

std::string FirstLine() { return fmt::format("{}{}\n", kBackupSignature, kBackupFormat); }

class Reader {
 public:
  Reader(std::istream& input, const std::string& name) : input_(input), name_(name) {}

  absl::StatusOr<BackupSummary> Run(absl::FunctionRef<absl::Status(KeyValue)> visit) {
    CHORD_RETURN_IF_ERROR(ReadFirstLine());
    while (true) {
      BlockHead head{};
      CHORD_RETURN_IF_ERROR(ReadBlock(head));
      const std::string_view body(&block_[sizeof(head)], head.body_bytes.value());
      if (head.kind == kEndBlock) return ReadEnd(body);
      if (head.kind != kEntriesBlock) return BadBlock("is of an unknown kind");
      CHORD_RETURN_IF_ERROR(VisitEntries(body, visit));
    }
  }

 private:
  absl::Status Refusal(std::string_view why) const {
    return absl::InvalidArgumentError(fmt::format("{} {}", name_, why));
  }

  absl::Status BadBlock(std::string_view why) const {
    return Refusal(fmt::format("is damaged: the block at byte {} {}", block_start_, why));
  }

  // Appends to `block_`.
  absl::Status Read(size_t bytes) {
    block_.resize(block_.size() + bytes);
    input_.read(&block_[block_.size() - bytes], static_cast<std::streamsize>(bytes));
    offset_ += input_.gcount();
    if (input_) return absl::OkStatus();
    return Refusal(input_.bad() ? fmt::format("can't be read at byte {}", offset_)
                                : fmt::format("is truncated or damaged: it stops after {} bytes, "
                                              "before the backup's end",
                                              offset_));
  }

  absl::Status ReadFirstLine() {
    constexpr size_t kMostDigits = 9;
    for (const char expected : kBackupSignature) {
      CHORD_RETURN_IF_ERROR(Read(1));
      if (block_.back() != expected) {
        return Refusal(
            "is not a ChordKV backup, or its start is damaged; for JSON Lines, use `chord import`");
      }
    }
    std::string format;
    for (; format.size() <= kMostDigits; format += block_.back()) {
      CHORD_RETURN_IF_ERROR(Read(1));
      if (!absl::ascii_isdigit(block_.back())) break;
    }
    if (block_.back() == '\r')
      return Refusal("is damaged: its line ends were converted, as by a transfer in text mode");
    if (format.empty() || block_.back() != '\n') return Refusal("is damaged in its first line");
    if (block_ != FirstLine()) {
      return Refusal(fmt::format(
          "is a backup of format {}, and this chord reads only format {}; use the version of "
          "ChordKV that wrote it, or a later one",
          format, kBackupFormat));
    }
    check_ = CheckOf(block_, 0);
    return absl::OkStatus();
  }

  absl::Status ReadBlock(BlockHead& head) {
    block_start_ = offset_;
    block_.clear();
    CHORD_RETURN_IF_ERROR(Read(sizeof(head)));
    std::memcpy(&head, block_.data(), sizeof(head));
    if (head.body_bytes.value() > kLargestBodyBytes) return BadBlock("has an impossible size");
    CHORD_RETURN_IF_ERROR(Read(head.body_bytes.value() + sizeof(U64)));
    check_ = CheckOf({block_.data(), block_.size() - sizeof(U64)}, check_);
    if (block_.ends_with(BytesOf(U64(check_)))) return absl::OkStatus();
    return BadBlock("fails its checksum, so it was changed or is out of place");
  }

  absl::Status VisitEntries(std::string_view body,
                            absl::FunctionRef<absl::Status(KeyValue)> visit) {
    for (EntryHead head{}; !body.empty(); ++keys_) {
      const bool has_head = Take(body, head);
      const size_t key_bytes = head.key_bytes.value();
      const size_t value_bytes = head.value_bytes.value();
      const int64_t deadline = head.expires_at_ms.value();
      if (!has_head || key_bytes > kMaxKeyBytes || value_bytes > kMaxValueBytes ||
          key_bytes + value_bytes > body.size() || deadline < 0) {
        return BadBlock("has a malformed entry");
      }
      CHORD_RETURN_IF_ERROR(visit({std::string(body.substr(0, key_bytes)),
                                   std::string(body.substr(key_bytes, value_bytes)),
                                   deadline == 0 ? std::nullopt : std::optional(deadline)}));
      body.remove_prefix(key_bytes + value_bytes);
    }
    return absl::OkStatus();
  }

  absl::StatusOr<BackupSummary> ReadEnd(std::string_view body) {
    End end{};
    if (!Take(body, end) || !body.empty() || end.keys.value() != keys_)
      return BadBlock("doesn't match the entries before it");
    if (input_.peek() != std::istream::traits_type::eof())
      return Refusal(fmt::format("is damaged: it goes on after its end, at byte {}", offset_));
    return BackupSummary{keys_, end.started_at_ms.value(), end.finished_at_ms.value(), offset_};
  }

  std::istream& input_;
  const std::string& name_;
  std::string block_;
  uint64_t block_start_ = 0;
  uint64_t offset_ = 0;
  uint64_t check_ = 0;
  uint64_t keys_ = 0;
};

}  // namespace

absl::Status BackupWriter::Open(const std::string& path) {
  CHORD_RETURN_IF_ERROR(file_.Open(path));
  summary_.started_at_ms = UnixMsNow();
  block_.resize(sizeof(BlockHead));
  check_ = CheckOf(FirstLine(), 0);
  return Write(FirstLine());
}

absl::Status BackupWriter::Add(const KeyValue& entry) {
  ++summary_.keys;
  block_ += BytesOf(EntryHead{U32(entry.key.size()), U32(entry.value.size()),
                              I64(entry.expires_at_ms.value_or(0))});
  block_ += entry.key;
  block_ += entry.value;
  return block_.size() < kFullBlockBytes ? absl::OkStatus() : WriteBlock(kEntriesBlock);
}

absl::StatusOr<BackupSummary> BackupWriter::Commit() {
  if (block_.size() > sizeof(BlockHead)) {
    CHORD_RETURN_IF_ERROR(WriteBlock(kEntriesBlock));
  }
  summary_.finished_at_ms = UnixMsNow();
  block_ +=
      BytesOf(End{U64(summary_.keys), I64(summary_.started_at_ms), I64(summary_.finished_at_ms)});
  CHORD_RETURN_IF_ERROR(WriteBlock(kEndBlock));
  CHORD_RETURN_IF_ERROR(file_.Commit());
  return summary_;
}

// `block_` always starts with room for its head.
absl::Status BackupWriter::WriteBlock(uint8_t kind) {
  const BlockHead head{kind, U32(block_.size() - sizeof(BlockHead))};
  std::memcpy(block_.data(), &head, sizeof(head));
  check_ = CheckOf(block_, check_);
  block_ += BytesOf(U64(check_));
  absl::Status status = Write(block_);
  block_.resize(sizeof(head));
  return status;
}

absl::Status BackupWriter::Write(std::string_view bytes) {
  summary_.bytes += bytes.size();
  return file_.Append(bytes);
}

absl::StatusOr<BackupSummary> ReadBackup(std::istream& input, const std::string& name,
                                         absl::FunctionRef<absl::Status(KeyValue)> visit) {
  return Reader(input, name).Run(visit);
}

}  // namespace chord
