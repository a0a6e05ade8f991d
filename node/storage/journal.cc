#include "node/storage/journal.h"

#include <fcntl.h>
#include <xxhash.h>

#include <cstddef>
#include <optional>
#include <set>

#include "absl/random/random.h"
#include "absl/strings/numbers.h"
#include "fmt/core.h"

namespace chord {
namespace {

namespace fs = std::filesystem;

// Overwriting zeros syncs much faster than appending, which has to commit the file's size too.
// That pays for small frames only.
constexpr size_t kSmallFrameBytes = 32 << 10;
constexpr uint64_t kMaxFrameBytes = uint64_t{1} << 40;
constexpr size_t kZeroAheadBytes = 256 << 10;

// An old file is overwritten rather than deleted, for the same reason.
constexpr std::string_view kSpare = "spare";
constexpr size_t kBufferBytes = 512 << 10;

// The salt keeps old frames, and values that hold a copy of one, from passing for a frame.
struct FileHeader {
  uint64_t salt;
  uint64_t check;
};

struct FrameHeader {
  uint64_t size;
  Lsn last;
  uint64_t records_check;
  uint64_t header_check;
};

template <typename Header>
std::string_view BytesOf(const Header& header) {
  return {reinterpret_cast<const char*>(&header), sizeof(header)};
}

template <typename Header>
std::optional<Header> HeaderOf(std::string_view bytes) {
  if (bytes.size() < sizeof(Header)) return std::nullopt;
  Header header;
  std::memcpy(&header, bytes.data(), sizeof(header));
  return header;
}

uint64_t Check(std::string_view bytes, uint64_t salt) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), salt);
}

uint64_t HeaderCheck(const FrameHeader& header, uint64_t salt) {
  return Check(BytesOf(header).substr(0, offsetof(FrameHeader, header_check)), salt);
}

std::optional<FrameHeader> FrameHeaderAt(std::string_view bytes, uint64_t salt) {
  const std::optional<FrameHeader> header = HeaderOf<FrameHeader>(bytes);
  if (!header || header->size == 0 || header->size > kMaxFrameBytes ||
      header->header_check != HeaderCheck(*header, salt)) {
    return std::nullopt;
  }
  return header;
}

fs::path PathOf(const fs::path& dir, Journal::FileNumber number) {
  return dir / fmt::format("{:010}.log", number);
}

std::set<Journal::FileNumber> ListFiles(const fs::path& dir) {
  std::set<Journal::FileNumber> numbers;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(dir, error)) {
    Journal::FileNumber number = 0;
    if (entry.path().extension() == ".log" &&
        absl::SimpleAtoi(entry.path().stem().string(), &number)) {
      numbers.insert(number);
    }
  }
  return numbers;
}

std::vector<fs::path> ListSpares(const fs::path& dir) {
  std::vector<fs::path> spares;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(dir, error)) {
    if (entry.path().stem() == kSpare) spares.push_back(entry.path());
  }
  return spares;
}

absl::Status Damaged(const fs::path& path, std::string_view how) {
  return absl::DataLossError(fmt::format("journal {} is damaged: {}", path.string(), how));
}

// Advances `lsn` over the file's frames.
absl::Status ReplayFile(const fs::path& path, Lsn& lsn,
                        absl::FunctionRef<absl::Status(std::vector<Record>, Lsn)> apply) {
  const absl::StatusOr<std::string> content = File::ReadAll(path);
  if (!content.ok()) return content.status();
  const std::optional<FileHeader> file = HeaderOf<FileHeader>(*content);
  if (!file || file->check != Check(BytesOf(file->salt), 0)) return Damaged(path, "bad header");

  std::string_view rest = std::string_view(*content).substr(sizeof(FileHeader));
  const auto where = [&] { return fmt::format("at byte {}", content->size() - rest.size()); };
  while (const std::optional<FrameHeader> frame = FrameHeaderAt(rest, file->salt)) {
    const std::string_view bytes = rest.substr(sizeof(FrameHeader), frame->size);
    if (Check(bytes, file->salt) != frame->records_check) break;
    if (frame->last > lsn) {
      std::optional<std::vector<Record>> records = Record::ParseAll(bytes);
      if (!records) return Damaged(path, "unreadable records " + where());
      if (frame->last - lsn > records->size()) {
        return Damaged(path, "changes are missing before the frame " + where());
      }
      records->erase(records->begin(), records->end() - static_cast<ptrdiff_t>(frame->last - lsn));
      CHORD_RETURN_IF_ERROR(apply(std::move(*records), frame->last));
      lsn = frame->last;
    }
    rest.remove_prefix(sizeof(FrameHeader) + bytes.size());
  }
  // A frame is begun only once the one before it is synced, so any later header proves damage.
  for (size_t skip = 1; skip < rest.size(); ++skip) {
    if (FrameHeaderAt(rest.substr(skip), file->salt)) {
      return Damaged(path, "bad checksum " + where());
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Journal::End> Journal::Replay(
    const fs::path& dir, FileNumber first_file, Lsn after,
    absl::FunctionRef<absl::Status(std::vector<Record>, Lsn)> apply) {
  const std::set<FileNumber> files = ListFiles(dir);
  const FileNumber last_file = std::max(first_file, files.empty() ? 0 : *files.rbegin());
  End end{.lsn = after, .next_file = last_file + 1};
  for (FileNumber number = std::max<FileNumber>(first_file, 1); number <= last_file; ++number) {
    if (!files.contains(number)) return Damaged(PathOf(dir, number), "the file is missing");
    CHORD_RETURN_IF_ERROR(ReplayFile(PathOf(dir, number), end.lsn, apply));
  }
  return end;
}

void Journal::RetireFilesBelow(const fs::path& dir, FileNumber number) {
  std::error_code ignored;  // The next checkpoint tries again.
  for (const FileNumber file : ListFiles(dir)) {
    if (file < number)
      fs::rename(PathOf(dir, file), dir / fmt::format("{}.{}", kSpare, file), ignored);
  }
}

void Journal::KeepOneSpare(const fs::path& dir) {
  std::error_code ignored;
  for (std::vector<fs::path> spares = ListSpares(dir); spares.size() > 1; spares.pop_back())
    fs::remove(spares.back(), ignored);
}

Journal::Journal(fs::path dir) : dir_(std::move(dir)), buffer_(kBufferBytes / kBlockBytes) {}

absl::Status Journal::StartFile(FileNumber number) {
  absl::BitGen random;
  salt_ = absl::Uniform<uint64_t>(random);
  const FileHeader header{.salt = salt_, .check = Check(BytesOf(salt_), 0)};

  const fs::path draft = dir_ / "next";
  std::error_code error;
  if (const std::vector<fs::path> spares = ListSpares(dir_); !spares.empty())
    fs::rename(spares.front(), draft, error);
  absl::StatusOr<File> file = File::Open(draft, O_WRONLY | O_CREAT);
  if (!file.ok()) return file.status();
  file_ = std::move(*file);
  file_.BypassPageCache();
  const size_t size = fs::file_size(draft, error);
  file_size_ = error ? 0 : size;
  offset_ = buffered_ = 0;
  CHORD_RETURN_IF_ERROR(Buffer(BytesOf(header)));
  CHORD_RETURN_IF_ERROR(WriteBuffer(0));
  return file_.SyncAs(PathOf(dir_, number));
}

absl::Status Journal::Buffer(std::string_view bytes) {
  while (!bytes.empty()) {
    if (buffered_ == kBufferBytes) {
      CHORD_RETURN_IF_ERROR(WriteBuffer(0));
    }
    const size_t copied = bytes.copy(buffer() + buffered_, kBufferBytes - buffered_);
    buffered_ += copied;
    bytes.remove_prefix(copied);
  }
  return absl::OkStatus();
}

absl::Status Journal::WriteBuffer(size_t zeros_ahead) {
  const size_t size = (buffered_ + zeros_ahead + kBlockBytes - 1) / kBlockBytes * kBlockBytes;
  const std::string_view blocks(buffer(), std::min(size, kBufferBytes));
  std::fill(buffer() + buffered_, buffer() + blocks.size(), '\0');
  CHORD_RETURN_IF_ERROR(file_.WriteAt(offset_, blocks));
  file_size_ = std::max(file_size_, offset_ + blocks.size());
  const size_t whole = buffered_ / kBlockBytes * kBlockBytes;
  std::memmove(buffer(), buffer() + whole, buffered_ -= whole);
  offset_ += whole;
  return absl::OkStatus();
}

absl::Status Journal::Append(std::string_view records, Lsn last) {
  FrameHeader header{.size = records.size(), .last = last, .records_check = Check(records, salt_)};
  header.header_check = HeaderCheck(header, salt_);
  CHORD_RETURN_IF_ERROR(Buffer(BytesOf(header)));
  CHORD_RETURN_IF_ERROR(Buffer(records));
  const bool grows = offset_ + buffered_ > file_size_;
  CHORD_RETURN_IF_ERROR(
      WriteBuffer(grows && records.size() < kSmallFrameBytes ? kZeroAheadBytes : 0));
  return file_.Sync();
}

}  // namespace chord
