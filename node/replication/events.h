#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace chord {

// Things that a replicator counts, above all to show that rare paths are reached.
enum class Event : uint8_t {
  kElectionWon,
  kElectionLost,
  kViewAdopted,
  kLeaderDeposed,
  kHandOver,
  kTermRenewed,
  kVoterAdded,
  kVoterRemoved,
  kArcSplit,
  kArcMerged,
  kArcDropped,
  kViewForgotten,
  kKeySettled,
  kKeyRestamped,
  kAppendLost,
  kMissedOverflow,
  kRecordRepaired,
  kExtraRecordErased,
  kTombstoneHunted,
  kKeyExpired,
  kKeyReaped,
  kTombstonePurged,
  kArcRevived,
};

inline constexpr auto kEventNames = std::to_array<std::string_view>({
    "election won",
    "election lost",
    "view adopted from a vote",
    "leader deposed",
    "hand-over",
    "term renewed",
    "voter added",
    "voter removed",
    "arc split",
    "arcs merged",
    "arc dropped",
    "dropped view forgotten",
    "key settled by a read",
    "key stamped again",
    "append lost",
    "list of missed keys overflowed",
    "record repaired",
    "extra record erased",
    "tombstone found by a scan",
    "key expired on use",
    "key expired in the background",
    "tombstone purged",
    "arc revived",
});
static_assert(kEventNames.size() == static_cast<size_t>(Event::kArcRevived) + 1);

using EventCounts = std::array<uint64_t, kEventNames.size()>;

}  // namespace chord
