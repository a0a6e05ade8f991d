// chordd exits with 0 after a stop or a leave, with 2 on bad usage, and otherwise with these.
#pragma once

namespace chord {

inline constexpr int kRefusedExitStatus = 3;  // Or failed.
inline constexpr int kHasLeftExitStatus =
    5;  // The data directory is that of a node which left or was removed.

}  // namespace chord
