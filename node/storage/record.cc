#include "node/storage/record.h"

#include <xxhash.h>

#include <algorithm>
#include <memory>
#include <new>

namespace chord {
namespace {

template <typename Number>
char* Write(char* to, Number number) {
  std::memcpy(to, &number, sizeof(number));
  return to + sizeof(number);
}

}  // namespace

Record::Record(Kind kind, PositionView position, std::string_view value, Stamp stamp,
               Stamp revision, UnixMs expires_at) {
  const uint8_t flags = static_cast<uint8_t>(kind) | (revision != stamp ? kOwnRevision : 0) |
                        (expires_at != kNever ? kExpires : 0);
  char* to = Write(Allocate(position, HeaderSize(flags) + value.size()), flags);
  to = Write(to, stamp.raw());
  if (revision != stamp) to = Write(to, revision.raw());
  if (expires_at != kNever) to = Write(to, expires_at);
  std::copy(value.begin(), value.end(), to);
}

char* Record::Allocate(PositionView position, size_t body_size) {
  const size_t size = kPositionOffset + position.size() + body_size;
  block_ = new (std::allocator<char>().allocate(sizeof(Block) + size)) Block;
  char* to = reinterpret_cast<char*>(block_ + 1);
  CHORD_CHECK(size < 1U << kSizeBits && position.size() < 1U << (8 * kPositionOffset - kSizeBits));
  const uint64_t sizes = size | position.size() << kSizeBits;
  to = std::copy_n(reinterpret_cast<const char*>(&sizes), kPositionOffset, to);
  return std::copy(position.begin(), position.end(), to);
}

void Record::Release() {
  if (!shared() || block_->references.fetch_sub(1, std::memory_order_acq_rel) == 1) {
    // With the size, the allocator needn't look it up.
    std::allocator<char>().deallocate(reinterpret_cast<char*>(block_),
                                      sizeof(Block) + encoded().size());
  }
}

bool Record::IsBody(std::string_view body) {
  if (body.empty()) return false;
  const auto flags = static_cast<uint8_t>(body[0]);
  return (flags & ~(kOwnRevision | kExpires)) <= static_cast<uint8_t>(Kind::kTombstone) &&
         body.size() >= HeaderSize(flags);
}

std::optional<Record> Record::FromBody(PositionView position, std::string_view body) {
  if (!IsBody(body)) return std::nullopt;
  Record record;
  std::copy(body.begin(), body.end(), record.Allocate(position, body.size()));
  return record;
}

std::optional<std::string_view> Record::First(std::string_view encoded) {
  if (encoded.size() < kPositionOffset) return std::nullopt;
  const size_t size = SizeAt(encoded.data());
  const size_t body_offset = kPositionOffset + PositionIn(encoded.data()).size();
  if (size > encoded.size() || body_offset > size ||
      !IsBody(encoded.substr(body_offset, size - body_offset)))
    return std::nullopt;
  return encoded.substr(0, size);
}

std::optional<std::vector<std::string_view>> Record::Split(std::string_view encoded) {
  std::vector<std::string_view> parts;
  for (; !encoded.empty(); encoded.remove_prefix(parts.back().size())) {
    const std::optional<std::string_view> first = First(encoded);
    if (!first) return std::nullopt;
    parts.push_back(*first);
  }
  return parts;
}

Record Record::Copy(std::string_view encoded) {
  Record record;
  record.block_ = new (::operator new(sizeof(Block) + encoded.size())) Block;
  std::copy(encoded.begin(), encoded.end(), reinterpret_cast<char*>(record.block_ + 1));
  return record;
}

std::optional<Record> Record::Parse(std::string_view encoded) {
  const std::optional<std::string_view> first = First(encoded);
  if (!first || first->size() != encoded.size()) return std::nullopt;
  return Copy(encoded);
}

std::optional<std::vector<Record>> Record::ParseAll(std::string_view encoded) {
  const std::optional<std::vector<std::string_view>> parts = Split(encoded);
  if (!parts) return std::nullopt;
  std::vector<Record> records(parts->size());
  std::ranges::transform(*parts, records.begin(), Copy);
  return records;
}

Record Record::Stamped(Stamp stamp, UnixMs expires_at) const {
  if (flags() != static_cast<uint8_t>(Kind::kValue) || this->stamp() != Stamp() ||
      expires_at != kNever) {
    return {Kind::kValue, position(), value(), stamp, stamp, expires_at};
  }
  Write(const_cast<char*>(body_start()) + 1, stamp.raw());
  return *this;
}

uint64_t Record::Digest() const {
  // Not with the stamp as XXH3's seed: in short inputs, a change of one cancels a change of the
  // other.
  return Random::Mix(XXH3_64bits(position().data(), position().size()) +
                     Random::Mix(stamp().raw()));
}

}  // namespace chord
