#include <cmath>
#include <iostream>

#include "fmt/core.h"
#include "tools/cli/commands.h"
#include "tools/cli/json_lines.h"
#include "tools/plan/model.h"
#include "tools/plan/schemes.h"

namespace chord {
namespace {

double Rounded(double number) { return std::round(number * 10000) / 10000; }
Json ToJson(const Load& load) {
  return {{"leads", Rounded(load.leads)}, {"copies", Rounded(load.copies)}};
}
std::string Percent(double fraction) { return fmt::format("{:.1f}%", 100 * fraction); }

// One key a line, or the lines of an export.
absl::Status ReadKeys(const std::string& path, std::vector<std::string>& keys) {
  std::ifstream file;
  const absl::StatusOr<std::istream*> input = OpenInput(path, file);
  if (!input.ok()) return input.status();
  LineReader lines(**input, kLongestJsonLine);
  for (bool exported = false;;) {
    const absl::StatusOr<bool> more = lines.Next();
    if (!more.ok() || !*more) return more.status();
    const std::string& line = lines.line();
    if (keys.empty()) exported = JsonLinesReader::Parse(line).ok();
    absl::StatusOr<KeyValue> entry = exported ? JsonLinesReader::Parse(line) : KeyValue{line};
    if (!entry.ok()) return lines.Error(std::string(entry.status().message()));
    if (!exported && line.contains('\0'))
      return lines.Error("it is not text; save the file as UTF-8");
    if (!exported && line.contains('\r'))
      return lines.Error("it ends in a bare CR; save the file with LF or CRLF");
    if (const absl::Status size = CheckSizes(entry->key, {}); !size.ok())
      return lines.Error(std::string(size.message()));
    keys.push_back(std::move(entry->key));
  }
}

absl::StatusOr<PlannedChange> ChangeOf(const PlanFlags& flags) {
  constexpr size_t kMostNodes = 1000;
  const std::vector<double> before =
      flags.weights.empty() ? std::vector(flags.nodes, 1.0) : flags.weights;
  std::vector<double> after = flags.to_weights;
  if (after.empty()) (after = before).resize(flags.to_nodes.value_or(before.size() + 1), 1.0);
  PlannedChange change{.replicas = flags.replicas, .buckets = flags.buckets};
  for (const auto& [weights, tokens] :
       {std::pair(before, &change.before), {after, &change.after}}) {
    for (const double weight : weights) {
      const absl::StatusOr<uint32_t> count = weight == 0 ? 0 : TokensFor(weight, flags.vnodes);
      if (!count.ok()) return count.status();
      tokens->push_back(*count);
    }
    tokens->resize(std::max(before.size(), after.size()));
    if (weights.size() > kMostNodes + 1 || *absl::c_max_element(*tokens) == 0) {
      return absl::InvalidArgumentError(
          fmt::format("a plan takes 1 to {} nodes, before and after", kMostNodes));
    }
  }
  return change;
}

absl::Status CompareAll(const GlobalFlags& global, const PlanFlags& flags) {
  const absl::StatusOr<PlannedChange> change = ChangeOf(flags);
  if (!change.ok()) return change.status();
  std::vector<std::string> keys;
  if (flags.key_file.empty()) {
    for (uint64_t i = 0; i < flags.keys; ++i) keys.push_back(fmt::format("key:{:09}", i));
  } else if (absl::Status status = ReadKeys(flags.key_file, keys); !status.ok()) {
    return status;
  }
  if (keys.empty()) return absl::InvalidArgumentError("the file has no keys");
  absl::c_sort(keys);
  keys.erase(std::unique(keys.begin(), keys.end()), keys.end());

  const auto count = [](const std::vector<uint32_t>& tokens) {
    return tokens.size() - absl::c_count(tokens, 0U);
  };
  const std::vector<SchemeResult> results = CompareSchemes(keys, *change);
  if (global.json) {
    Json report = {{"keys", keys.size()},
                   {"nodes", count(change->before)},
                   {"to_nodes", count(change->after)}};
    for (const SchemeResult& result : results) {
      report["schemes"].push_back({{"scheme", result.scheme},
                                   {"imbalance_before", ToJson(result.imbalance_before)},
                                   {"imbalance_after", ToJson(result.imbalance_after)},
                                   {"keys_moved", Rounded(result.keys_moved)},
                                   {"copies_moved", Rounded(result.copies_moved)}});
    }
    std::cout << report << '\n';
    return absl::OkStatus();
  }
  constexpr std::string_view kRow = "{:<16}  {:>10}  {:>12}  {:>15}  {:>15}\n";
  std::cout << fmt::format("{} keys with {} replicas, from {} to {} nodes\n\n", keys.size(),
                           flags.replicas, count(change->before), count(change->after))
            << fmt::format(kRow, "SCHEME", "KEYS MOVED", "COPIES MOVED", "MOST LED", "MOST STORED");
  for (const SchemeResult& result : results) {
    const auto both = [&](double Load::* kind) {
      return fmt::format("{:.2f} -> {:.2f}", result.imbalance_before.*kind,
                         result.imbalance_after.*kind);
    };
    std::cout << fmt::format(kRow, result.scheme, Percent(result.keys_moved),
                             Percent(result.copies_moved), both(&Load::leads), both(&Load::copies));
  }
  std::cout
      << "\nThe last two columns are the fullest node, as a multiple of its share, before and "
         "after.\n"
         "vnodes is the default partitioner, hash. ring is one hashed token a node, on average.\n";
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Range>> CountRanges(const GlobalFlags& global,
                                               const v1::Layout& layout) {
  std::vector<Range> ranges = RangesOf(layout);
  const std::unique_ptr<Client> client = global.NewClient(true);
  auto range = ranges.begin();
  std::string cursor;
  do {
    absl::StatusOr<ScanPage> page = client->Scan(cursor, {.keys_only = true, .limit = 10000});
    if (!page.ok()) return page.status();
    for (const ScanPage::Entry& entry : page->entries) {
      while (range + 1 != ranges.end() && range[1].shard.from() <= entry.key) ++range;
      ++range->keys;
    }
    cursor = std::move(page->next_cursor);
  } while (!cursor.empty());
  return ranges;
}

absl::Status Apply(const PlanFlags& flags, ModelRing& ring) {
  if (!flags.join) {
    if (ring.roster().Find(flags.leaver) != nullptr)
      return ring.roster().StartLeave(flags.leaver, true);
    return absl::InvalidArgumentError("the ring has no living node " + Hex(flags.leaver));
  }
  const absl::StatusOr<uint32_t> tokens = TokensFor(flags.weight, flags.vnodes);
  Descriptor node;
  node.set_address("(new)");
  node.set_zone(flags.zone);
  return tokens.ok() ? ring.roster().Join(node, *tokens) : tokens.status();
}

absl::Status Preview(const GlobalFlags& global, const PlanFlags& flags) {
  const absl::StatusOr<RingStatus> status = global.NewAdmin().Glance();
  if (!status.ok()) return status.status();
  ModelRing before{.settings = status->settings, .layout = status->layout};
  for (const v1::Member& member : status->Members()) {
    if (TakesArcs(member.node(), member.state() == v1::Member::DEAD))
      *before.nodes.Add() = member.node();
  }
  if (before.nodes.empty()) return absl::UnavailableError("no node takes data");
  ModelRing after = before;
  if (absl::Status applied = Apply(flags, after); !applied.ok()) return applied;
  absl::StatusOr<std::vector<Range>> ranges = std::vector<Range>();
  if (Partitioner(before.settings).ordered()) {
    if (ranges = CountRanges(global, after.layout); !ranges.ok()) return ranges.status();
    std::vector<Range> arranged = *ranges;
    after.Arrange(arranged);
  }
  Comparison comparison;
  comparison.AddRing(before.Map(), after.Map(), *ranges);
  const Load worst = comparison.ImbalanceAfter(after.Shares());

  Json report = {{"keys_moved", Rounded(comparison.keys_moved())},
                 {"copies_moved", Rounded(comparison.copies_moved())},
                 {"imbalance_before", ToJson(comparison.ImbalanceBefore(before.Shares()))},
                 {"imbalance_after", ToJson(worst)}};
  constexpr std::string_view kRow = "{:<16}  {:>16}  {:>16}  {}\n";
  std::string table = fmt::format(kRow, "NODE", "KEYS LED", "KEYS STORED", "ADDRESS");
  for (const Descriptor& node : after.nodes) {
    const Load old = comparison.Before(IdOf(node));
    const Load now = comparison.After(IdOf(node));
    const std::string id = node.id() == 0 ? "new" : Hex(node.id());
    report["nodes"].push_back({{"id", id}, {"before", ToJson(old)}, {"after", ToJson(now)}});
    table += fmt::format(kRow, id, Percent(old.leads) + " -> " + Percent(now.leads),
                         Percent(old.copies) + " -> " + Percent(now.copies), node.address());
  }
  std::cout
      << (global.json
              ? report.dump()
              : table + fmt::format(
                            "\n{} of keys get a new leader, and {} of copies move.\n"
                            "The fullest node then leads {:.2f} and stores {:.2f} times its share.",
                            Percent(comparison.keys_moved()), Percent(comparison.copies_moved()),
                            worst.leads, worst.copies))
      << '\n';
  return absl::OkStatus();
}

}  // namespace

absl::Status Plan(const GlobalFlags& global, const PlanFlags& flags) {
  return flags.join || flags.leaver != NodeId::kNone ? Preview(global, flags)
                                                     : CompareAll(global, flags);
}

}  // namespace chord
