#include "node/storage/record.h"

#include <xxhash.h>

#include <algorithm>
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
  block_ = new (::operator new(sizeof(Block) + size)) Block;
  char* to = reinterpret_cast<char*>(block_ + 1);
  to = Write(to, static_cast<uint32_t>(size - sizeof(uint32_t)));
  to = Write(to, static_cast<uint32_t>(position.size()));
  return std::copy(position.begin(), position.end(), to);
}

void Record::Release() {
  if (!shared() || block_->references.fetch_sub(1, std::memory_order_acq_rel) == 1) {
    ::operator delete(block_);
  }
}

std::optional<Record> Record::FromBody(PositionView position, std::string_view body) {
  if (body.empty()) return std::nullopt;
  const auto flags = static_cast<uint8_t>(body[0]);
  if ((flags & ~(kOwnRevision | kExpires)) > static_cast<uint8_t>(Kind::kTombstone) ||
      body.size() < HeaderSize(flags)) {
    return std::nullopt;
  }
  Record record;
  std::copy(body.begin(), body.end(), record.Allocate(position, body.size()));
  return record;
}

std::optional<Record> Record::Consume(std::string_view& encoded) {
  if (encoded.size() < kPositionOffset) return std::nullopt;
  const size_t size = sizeof(uint32_t) + Load<uint32_t>(encoded.data());
  const size_t position_size = Load<uint32_t>(encoded.data() + sizeof(uint32_t));
  if (size > encoded.size() || kPositionOffset + position_size > size) return std::nullopt;
  const std::string_view rest = encoded.substr(kPositionOffset, size - kPositionOffset);
  encoded.remove_prefix(size);
  return FromBody(rest.substr(0, position_size), rest.substr(position_size));
}

std::optional<Record> Record::Parse(std::string_view encoded) {
  std::optional<Record> record = Consume(encoded);
  if (!encoded.empty()) return std::nullopt;
  return record;
}

std::optional<std::vector<Record>> Record::ParseAll(std::string_view encoded) {
  std::vector<Record> records;
  while (!encoded.empty()) {
    std::optional<Record> record = Consume(encoded);
    if (!record) return std::nullopt;
    records.push_back(std::move(*record));
  }
  return records;
}

uint64_t Record::Digest() const {
  return XXH3_64bits_withSeed(position().data(), position().size(), stamp().raw());
}

}  // namespace chord
