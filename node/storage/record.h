#pragma once

#include <atomic>
#include <compare>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "node/ring/basics.h"
#include "node/ring/position.h"

namespace chord {

using Term = uint32_t;

// (term, seq), compared in that order. A missing record has the lowest stamp, Stamp().
class Stamp {
 public:
  static constexpr int kSeqBits = 40;
  static constexpr uint64_t kMaxSeq = (uint64_t{1} << kSeqBits) - 1;
  static constexpr Term kMaxTerm = (Term{1} << (64 - kSeqBits)) - 1;

  constexpr Stamp() = default;
  constexpr explicit Stamp(uint64_t raw) : raw_(raw) {}
  constexpr Stamp(Term term, uint64_t seq) : raw_(uint64_t{term} << kSeqBits | seq) {}

  constexpr uint64_t raw() const { return raw_; }
  constexpr Term term() const { return static_cast<Term>(raw_ >> kSeqBits); }
  constexpr auto operator<=>(const Stamp&) const = default;

 private:
  uint64_t raw_ = 0;
};

// One version of one key: immutable, and shared by reference count, also between threads.
//
// It is a single allocation that holds its own encoding, so the cache, the journal and peer
// messages take it without converting it. Numbers are little-endian:
//
//   u48 sizes | position | body
//   sizes = that of the whole record, plus that of the position x 2^28
//   body = u8 flags | u64 stamp | u64 revision, if it differs from the stamp |
//          i64 deadline, if it has one | value
class Record {
 public:
  enum class Kind : uint8_t {
    kAbsent = 0,  // No record. Storing one erases the key.
    kValue = 1,
    kTombstone = 2,
  };

  // A null record, on which only operator bool may be called.
  Record() = default;
  Record(Kind kind, PositionView position, std::string_view value, Stamp stamp, Stamp revision,
         UnixMs expires_at = kNever);

  static Record Absent(PositionView position) { return {Kind::kAbsent, position, {}, {}, {}}; }
  static Record Unstamped(PositionView position, std::string_view value) {
    return {Kind::kValue, position, value, {}, {}};
  }

  // These return nothing for bytes that aren't well formed.
  static std::optional<Record> FromBody(PositionView position, std::string_view body);
  static std::optional<Record> Parse(std::string_view encoded);
  static std::optional<std::vector<Record>> ParseAll(std::string_view encoded);

  // ParseAll in two steps, so that each record can be made just when it is needed. The other two
  // take only what Split gives.
  static std::optional<std::vector<std::string_view>> Split(std::string_view encoded);
  static PositionView PositionIn(const char* encoded) {
    return {encoded + kPositionOffset, Load<uint32_t>(encoded + 2) >> (kSizeBits - 16)};
  }
  static Record Copy(std::string_view encoded);

  Record(const Record& other) : block_(other.block_) {
    if (block_ != nullptr) block_->references.fetch_add(1, std::memory_order_relaxed);
  }
  Record(Record&& other) noexcept : block_(std::exchange(other.block_, nullptr)) {}
  Record& operator=(Record other) noexcept {
    std::swap(block_, other.block_);
    return *this;
  }
  ~Record() {
    if (block_ != nullptr) Release();
  }

  explicit operator bool() const { return block_ != nullptr; }

  std::string_view encoded() const { return {bytes(), SizeAt(bytes())}; }
  PositionView position() const { return PositionIn(bytes()); }
  std::string_view body() const { return encoded().substr(kPositionOffset + position().size()); }

  Kind kind() const { return static_cast<Kind>(flags() & kKindMask); }
  bool live() const { return kind() == Kind::kValue; }
  Stamp stamp() const { return Stamp(Load<uint64_t>(body_start() + 1)); }
  Stamp revision() const {
    return (flags() & kOwnRevision) != 0 ? Stamp(Load<uint64_t>(body_start() + kShortHeader))
                                         : stamp();
  }
  UnixMs expires_at() const {
    return (flags() & kExpires) != 0 ? Load<UnixMs>(body_start() + HeaderSize(flags()) - 8)
                                     : kNever;
  }
  std::string_view value() const { return body().substr(HeaderSize(flags())); }

  Record WithoutValue() const {
    return {kind(), position(), {}, stamp(), revision(), expires_at()};
  }

  // This value as the write with that stamp. A record that has no stamp is given it in place: it
  // has never been stored, and whoever else holds it wants only its position and value.
  Record Stamped(Stamp stamp, UnixMs expires_at) const;

  // Of the position and the stamp, which together identify a version.
  uint64_t Digest() const;

  // For the cache: whether anything else holds this record.
  bool shared() const { return block_->references.load(std::memory_order_acquire) > 1; }
  // Trades a reference for its bare address, and back.
  uintptr_t Surrender() && { return reinterpret_cast<uintptr_t>(std::exchange(block_, nullptr)); }
  static Record Adopt(uintptr_t address) {
    Record record;
    record.block_ = reinterpret_cast<Block*>(address);  // NOLINT(performance-no-int-to-ptr)
    return record;
  }

  // Starts loading its first bytes from memory.
  void Prefetch(size_t bytes) const {
    for (size_t line = 0; block_ != nullptr && line < bytes; line += 64) {
      __builtin_prefetch(reinterpret_cast<const char*>(block_) + line);
    }
  }

 private:
  struct Block {
    std::atomic<uint32_t> references{1};
  };

  static constexpr size_t kPositionOffset = 6;
  static constexpr int kSizeBits = 28;
  static constexpr size_t kShortHeader = 1 + sizeof(uint64_t);
  static constexpr uint8_t kKindMask = 3;
  static constexpr uint8_t kOwnRevision = 4;
  static constexpr uint8_t kExpires = 8;

  template <typename Number>
  static Number Load(const char* from) {
    Number number;
    std::memcpy(&number, from, sizeof(number));
    return number;
  }
  static size_t HeaderSize(uint8_t flags) {
    return kShortHeader + ((flags & kOwnRevision) != 0 ? sizeof(uint64_t) : 0) +
           ((flags & kExpires) != 0 ? sizeof(UnixMs) : 0);
  }
  static size_t SizeAt(const char* encoded) { return Load<uint32_t>(encoded) % (1U << kSizeBits); }
  static bool IsBody(std::string_view body);
  static std::optional<std::string_view> First(std::string_view encoded);

  // Returns where the body goes.
  char* Allocate(PositionView position, size_t body_size);
  void Release();

  const char* bytes() const { return reinterpret_cast<const char*>(block_ + 1); }
  const char* body_start() const { return position().data() + position().size(); }
  uint8_t flags() const { return static_cast<uint8_t>(*body_start()); }

  Block* block_ = nullptr;
};

// Orders records by position, and compares them with bare positions.
struct ByPosition {
  using is_transparent = void;
  static PositionView Of(const Record& record) { return record.position(); }
  static PositionView Of(PositionView position) { return position; }
  template <typename A, typename B>
  bool operator()(const A& a, const B& b) const {
    // The heads nearly always decide, and need no call.
    const uint64_t head_a = Head(Of(a));
    const uint64_t head_b = Head(Of(b));
    return head_a != head_b ? head_a < head_b : Of(a) < Of(b);
  }
};

}  // namespace chord
