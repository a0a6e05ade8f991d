#include <cmath>
#include <iostream>

#include "absl/strings/ascii.h"
#include "fmt/core.h"
#include "node/ring/descriptor.h"
#include "node/ring/partitioner.h"
#include "tools/cli/commands.h"
#include "tools/cli/json_lines.h"

namespace chord {
namespace {

using Source = RecoveryPlan::Source;

struct Risk {
  Source source;
  std::string_view name;
  std::string_view consequence;
};

constexpr std::array<Risk, 3> kRisks = {{
    {Source::kVoter, "replica",
     "have a surviving replica. Writes that it had not received are lost, so keys may go back to "
     "earlier values, and deleted keys may return"},
    {Source::kOldCopy, "old_copy",
     "have only an outdated or partial copy. Any of their keys may be lost or old"},
    {Source::kNothing, "nothing", "have no surviving copy. All their keys are lost"},
}};

// The users' keys that are revived from such a source, with neighbours joined.
std::vector<Arc> ArcsFrom(const RecoveryPlan& plan, Source source) {
  std::vector<Arc> arcs;
  for (const RecoveryPlan::Revival& revival : plan.revivals) {
    const Arc arc = Arc::UserKeys().Intersect({revival.state.begin(), revival.state.end()});
    if (revival.source != source || arc.empty()) continue;
    if (!arcs.empty() && arcs.back().end == arc.begin) {
      arcs.back().end = arc.end;
    } else {
      arcs.push_back(arc);
    }
  }
  return arcs;
}

// For a ring that hashes its keys.
double ShareOfKeys(const std::vector<Arc>& arcs) {
  const auto place = [](PositionView at) {
    return at >= kLocalSpace ? 1 : std::ldexp(Head(at.substr(1)), -64);
  };
  double share = 0;
  for (const Arc& arc : arcs) share += place(arc.end) - place(arc.begin);
  return share;
}

Json ToJson(const RecoveryPlan& plan, bool recovered) {
  Json result = {
      {"recovered", recovered}, {"lost_nodes", Json::array()}, {"revived_from", Json::object()}};
  for (const Descriptor& node : plan.lost_nodes)
    result["lost_nodes"].push_back({{"id", Hex(node.id())}, {"address", node.address()}});
  for (const Risk& risk : kRisks) {
    const std::vector<Arc> arcs = ArcsFrom(plan, risk.source);
    Json& entry = result["revived_from"][std::string(risk.name)] = {{"arcs", arcs.size()}};
    if (!Partitioner(plan.settings).ordered()) {
      entry["share_of_keys"] = ShareOfKeys(arcs);
      continue;
    }
    entry["ranges"] = Json::array();
    for (const Arc& arc : arcs) {
      SetBytes(entry["ranges"].emplace_back(), "from", arc.begin.substr(1));
      if (arc.end < kLocalSpace) SetBytes(entry["ranges"].back(), "to", arc.end.substr(1));
    }
  }
  return result;
}

void Explain(const RecoveryPlan& plan, std::ostream& out) {
  out << "These nodes will be shut out for good, with whatever only they hold:\n";
  for (const Descriptor& node : plan.lost_nodes)
    out << "  " << (node.address().empty() ? "node " + Hex(node.id()) : NameOf(node)) << '\n';
  for (const Risk& risk : kRisks) {
    const std::vector<Arc> arcs = ArcsFrom(plan, risk.source);
    if (arcs.empty()) continue;
    if (!Partitioner(plan.settings).ordered()) {
      out << fmt::format("{} arc(s), with about {:.3g}% of all keys, {}.\n", arcs.size(),
                         100 * ShareOfKeys(arcs), risk.consequence);
      continue;
    }
    out << fmt::format("These ranges {}:\n", risk.consequence);
    for (const Arc& arc : arcs) {
      out << fmt::format("  from {} to {}\n", OneLine(arc.begin.substr(1)),
                         arc.end < kLocalSpace ? OneLine(arc.end.substr(1)) : "the end");
    }
  }
  out << "If any of those nodes can be started again, do that first: it may save these writes.\n";
}

bool Confirmed() {
  std::cerr << "Type yes to go ahead: " << std::flush;
  std::string answer;
  if (!std::getline(std::cin, answer)) std::cerr << '\n';
  absl::StripAsciiWhitespace(&answer);
  absl::AsciiStrToLower(&answer);
  return answer == "yes" || answer == "y";
}

const RingStatus::Node* Find(const RingStatus& status, const std::string& id_or_address) {
  const RingStatus::Node* found = nullptr;
  for (const RingStatus::Node& node : status.nodes) {
    const Descriptor& descriptor = node.member.node();
    // A dead node's address may be in use again.
    if ((Hex(descriptor.id()) == id_or_address || descriptor.address() == id_or_address) &&
        (found == nullptr || node.member.state() == v1::Member::UP))
      found = &node;
  }
  return found;
}

}  // namespace

absl::Status CanStop(const GlobalFlags& global, const std::string& id_or_address) {
  const absl::StatusOr<RingStatus> status = global.NewAdmin().Glance();
  if (!status.ok()) return status.status();
  const RingStatus::Node* node = Find(*status, id_or_address);
  if (node == nullptr) {
    return absl::InvalidArgumentError(fmt::format(
        "the ring has no node {}; `chord status` lists ids and addresses", OneLine(id_or_address)));
  }
  const bool safe = node->needed_because.empty();
  const std::string name = NameOf(node->member.node());
  std::cout << (global.json ? Json{{"safe_to_stop", safe}, {"reason", node->needed_because}}.dump()
                : safe      ? name + " is safe to stop"
                            : name + " is not safe to stop: " + node->needed_because)
            << '\n';
  return safe ? absl::OkStatus() : Negative("");
}

absl::Status Remove(const GlobalFlags& global, NodeId id, bool force) {
  Admin admin = global.NewAdmin();
  const absl::StatusOr<RingStatus> status = admin.Glance();
  if (!status.ok()) return status.status();
  const RingStatus::Node* node = Find(*status, Hex(id));
  if (node != nullptr && node->member.state() == v1::Member::UP)
    return StillUpError(node->member.node());
  const absl::StatusOr<bool> whole = admin.HasEveryMajority();
  if (!whole.ok()) return whole.status();
  if (!*whole) {
    return absl::FailedPreconditionError(
        "some arcs have lost their majority, and a removed node could never give it back. Restart "
        "the nodes "
        "that are down or, if they are gone for good, run `chord recover`, which removes them all");
  }
  v1::ChangeRequest request;
  request.mutable_remove()->set_node_id(Raw(id));
  request.mutable_remove()->set_force(force);
  if (absl::Status changed = admin.Change(request); !changed.ok()) return changed;
  std::cout << (global.json
                    ? Json{{"removed", Hex(id)}}.dump()
                    : fmt::format(
                          "node {} is removed; `chord wait` returns once its replicas are rebuilt",
                          Hex(id)))
            << '\n';
  return absl::OkStatus();
}

absl::Status Recover(const GlobalFlags& global, const RecoverFlags& flags) {
  Admin admin = global.NewAdmin();
  absl::StatusOr<RecoveryPlan> plan = admin.PlanRecovery();
  if (!plan.ok()) return plan.status();
  if (plan->revivals.empty()) {
    plan->lost_nodes.clear();
    std::cout << (global.json ? ToJson(*plan, false).dump()
                              : "every arc has its majority, so there is nothing to recover")
              << '\n';
    return absl::OkStatus();
  }
  if (!global.json || !(flags.dry_run || flags.yes))
    Explain(*plan, global.json ? std::cerr : std::cout);
  std::cout.flush();
  if (!flags.dry_run) {
    if (!flags.yes && !Confirmed())
      return absl::CancelledError(
          "nothing was changed; to go ahead without being asked, add --yes");
    plan = admin.Recover(*plan);
    if (!plan.ok()) return plan.status();
  }
  if (global.json) {
    std::cout << ToJson(*plan, !flags.dry_run) << '\n';
  } else if (!flags.dry_run) {
    std::cout << "recovered; `chord wait` returns once the replicas are rebuilt\n";
  }
  return absl::OkStatus();
}

}  // namespace chord
