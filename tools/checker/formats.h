// Histories as files.
#pragma once

#include <istream>
#include <ostream>

#include "absl/status/statusor.h"
#include "tools/checker/history.h"

namespace chord {

// Each takes a byte-order mark, CRLF and blank lines. InvalidArgument names the line and the cause.

// Jepsen's log of one compare-and-set register: INFO jepsen.util - 2 :invoke :cas [1 4]
absl::StatusOr<History> ReadJepsenLog(std::istream& input);

// Gets, puts and appends on keys that start empty:
// {:process 9, :type :invoke, :f :append, :key "0", :value "x"}
absl::StatusOr<History> ReadJepsenKv(std::istream& input);

// Our own: one operation a line, as JSON.
absl::StatusOr<History> ReadHistory(std::istream& input);
void WriteHistory(const History& history, std::ostream& output);

}  // namespace chord
