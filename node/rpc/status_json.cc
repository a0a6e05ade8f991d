#include "node/rpc/status_json.h"

#include "node/ring/descriptor.h"

namespace chord {

Json ToJson(const v1::RingSettings& ring) {
  return {{"id", Hex(ring.uid())},
          {"bits", ring.bits()},
          {"replicas", ring.replicas()},
          {"partitioner", ring.partitioner()}};
}

std::string StateOf(const v1::Member& member) {
  if (member.state() != v1::Member::UP) return member.state() == v1::Member::DEAD ? "dead" : "down";
  return member.node().phase() == Descriptor::LEAVING ? "leaving" : "up";
}

Json HandoverJson(const RingStatus& status) {
  return {{"arcs_left", status.handover.arcs_left},
          {"bytes_copied", status.handover.bytes_copied},
          {"paused", status.layout.handover_paused()},
          {"bytes_per_second_limit", status.layout.handover_bytes_per_second()}};
}

Json ToJson(const RingStatus& status) {
  Json nodes = Json::array();
  for (const RingStatus::Node& node : status.nodes) {
    const Descriptor& descriptor = node.member.node();
    nodes.push_back({{"id", Hex(descriptor.id())},
                     {"address", descriptor.address()},
                     {"state", StateOf(node.member)},
                     {"zone", descriptor.zone()},
                     {"tokens", descriptor.tokens_size()},
                     {"keys", node.keys},
                     {"replica_keys", node.replica_keys},
                     {"tombstones", node.tombstones},
                     {"clock_skew_ms", node.clock_skew_ms},
                     {"safe_to_stop", node.needed_because.empty()}});
  }
  Json hot_keys = Json::array();
  for (const v1::HotKey& hot : status.hot_keys) {
    SetBytes(hot_keys.emplace_back(), "key", hot.key());
    hot_keys.back()["requests_per_second"] = hot.requests_per_second();
  }
  const std::optional<size_t>& zones = status.tolerance.zones;
  return {
      {"healthy", status.healthy()},
      {"ring", ToJson(status.settings)},
      {"tolerates", {{"nodes", status.tolerance.nodes}, {"zones", zones ? Json(*zones) : Json()}}},
      {"handover", HandoverJson(status)},
      {"hot_keys", std::move(hot_keys)},
      {"nodes", std::move(nodes)},
      {"problems", status.problems},
      {"warnings", status.warnings}};
}

}  // namespace chord
