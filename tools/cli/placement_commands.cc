#include <iostream>

#include "absl/strings/str_join.h"
#include "fmt/core.h"
#include "node/ring/ranges.h"
#include "node/ring/ring_map.h"
#include "tools/cli/commands.h"
#include "tools/cli/json_lines.h"

namespace chord {
namespace {

struct Row {
  uint32_t number = 0;
  Position start;
  bool pinned = false;
};

std::vector<Row> RowsOf(const RingMap& ring, const v1::Layout& layout) {
  const Partitioner& partitioner = ring.partitioner();
  std::vector<Row> rows;
  if (partitioner.ordered()) {
    for (const Range& range : RangesOf(layout)) {
      rows.push_back(
          {range.shard.number(), partitioner.PositionOf(range.shard.from()), range.shard.pinned()});
    }
  } else if (partitioner.buckets() > 0) {
    for (uint32_t bucket = 0; bucket < partitioner.buckets(); ++bucket)
      rows.push_back({bucket, partitioner.StartOfBucket(bucket)});
    for (const v1::Shard& shard : layout.shards()) rows.at(shard.number()).pinned = true;
  } else {
    ring.ForEachStretch(Arc::UserKeys(), [&](const Arc& arc, const NodeList&) {
      rows.push_back({static_cast<uint32_t>(rows.size()), arc.begin});
    });
  }
  return rows;
}

}  // namespace

absl::Status ShowShards(const GlobalFlags& global) {
  const absl::StatusOr<RingStatus> status = global.NewAdmin().Glance();
  if (!status.ok()) return status.status();
  const RingMap ring(status->settings, status->layout, status->Members());
  const Partitioner& partitioner = ring.partitioner();
  const bool arcs = !partitioner.ordered() && partitioner.buckets() == 0;
  size_t width = 0;
  for (const auto& [id, member] : ring.members())
    width = std::max(width, member.node().address().size() + 1);
  width *= std::min<size_t>(status->settings.replicas(), ring.members().size());

  constexpr std::string_view kRow = "{:>7}  {:<16}  {:<6}  {:<{}} {}\n";
  if (!global.json)
    std::cout << fmt::format(kRow, "SHARD", "NODE", "PINNED", "REPLICAS", width,
                             partitioner.ordered() ? "FROM KEY"
                             : arcs                ? "FROM ID"
                                                   : "");
  Json shards = Json::array();
  for (const Row& row : RowsOf(ring, status->layout)) {
    const Id id = partitioner.IdAt(row.start);
    const std::vector<Token> voters = ring.WantedVoters(id);
    if (voters.empty()) return absl::UnavailableError("no node takes data");
    std::vector<std::string> replicas;
    replicas.reserve(voters.size());
    for (const Token& voter : voters)
      replicas.push_back(ring.members().at(voter.node).node().address());
    const std::string from = partitioner.ordered() ? std::string(partitioner.KeyAt(row.start))
                             : arcs                ? std::to_string(id)
                                                   : "";
    if (!global.json) {
      std::cout << fmt::format(kRow, row.number, Hex(voters[0].node), row.pinned ? "yes" : "no",
                               absl::StrJoin(replicas, " "), width,
                               partitioner.ordered() ? OneLine(from) : from);
      continue;
    }
    Json& shard = shards.emplace_back(Json{{"shard", row.number}});
    if (partitioner.buckets() == 0) SetBytes(shard, arcs ? "from_id" : "from", from);
    shard.update({{"node", Hex(voters[0].node)},
                  {"address", replicas[0]},
                  {"replicas", replicas},
                  {"pinned", row.pinned}});
  }
  if (global.json)
    std::cout << Json{{"partitioner", status->settings.partitioner()},
                      {"shards", std::move(shards)}}
              << '\n';
  return absl::OkStatus();
}

absl::Status Change(const GlobalFlags& global, const v1::ChangeRequest& request) {
  if (absl::Status status = global.NewAdmin().Change(request); !status.ok()) return status;
  const bool moves_data = request.has_weight() || request.has_move();
  std::cout << (global.json  ? R"({"changed":true})"
                : moves_data ? "done; `chord wait` returns once the data has moved"
                             : "done")
            << '\n';
  return absl::OkStatus();
}

}  // namespace chord
