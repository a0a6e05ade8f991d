// Asks every node of a ring that can be reached how it is. It needs no quorum, and it blocks.
#pragma once

#include <chrono>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "node/ring/ring_status.h"

namespace chord {

class Endpoints;

// How long each node but the first is waited for.
inline constexpr std::chrono::milliseconds kReportTimeout{2000};

struct Survey {
  std::vector<v1::NodeReport> reports;  // The contacted node's comes first.
  // By address, what is wrong with nodes that run but can't use their disks.
  std::map<std::string, std::string> disk_problems;
};

// These fail only if none of the endpoints' nodes answers within `timeout`.
absl::StatusOr<Survey> TakeSurvey(Endpoints& endpoints, std::chrono::milliseconds timeout);
// Counting keys may take a scan of what was written since the last count.
absl::StatusOr<RingStatus> SurveyRing(Endpoints& endpoints, std::chrono::milliseconds timeout,
                                      bool count_keys);

// Where the contacted node is for this caller, who may not reach its own address, and the others.
std::vector<v1::NodeDescriptor> NodesThatAnswered(const Survey& survey, Endpoints& endpoints);

}  // namespace chord
