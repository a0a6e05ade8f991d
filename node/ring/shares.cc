#include "node/ring/shares.h"

#include <xxhash.h>

#include <algorithm>
#include <map>

namespace chord {
namespace {

struct Vessel {
  double weight = 0;
  double least = 0;
  double most = 1;
};

// Divides `total` by weight, within each one's bounds.
std::vector<double> Fill(const std::vector<Vessel>& vessels, double total) {
  const auto content = [](const Vessel& v, double level) {
    return std::clamp(level * v.weight, v.least, v.most);
  };
  double low = 0;
  double high = total;  // No weight is below 1.
  for (int step = 0; step < 50; ++step) {
    const double level = (low + high) / 2;
    double sum = 0;
    for (const Vessel& vessel : vessels) sum += content(vessel, level);
    (sum < total ? low : high) = level;
  }
  std::vector<double> contents;
  contents.reserve(vessels.size());
  for (const Vessel& vessel : vessels) contents.push_back(content(vessel, high));
  return contents;
}

std::map<ZoneId, std::vector<size_t>> ByZone(std::span<const Claimant> nodes) {
  std::map<ZoneId, std::vector<size_t>> zones;
  for (size_t i = 0; i < nodes.size(); ++i) zones[nodes[i].zone].push_back(i);
  return zones;
}

std::vector<double> DivideByWeight(std::span<const Claimant> nodes, std::span<const size_t> members,
                                   double copies) {
  std::vector<Vessel> vessels;
  for (const size_t member : members) vessels.push_back({.weight = nodes[member].weight});
  return Fill(vessels, copies);
}

}  // namespace

ZoneId ZoneOf(const Descriptor& node) {
  return node.zone().empty() ? node.id() : XXH3_64bits(node.zone().data(), node.zone().size());
}

ZoneQuota QuotaOf(std::span<const Claimant> nodes, size_t replicas) {
  std::vector<size_t> sizes;
  for (const auto& [zone, members] : ByZone(nodes)) sizes.push_back(members.size());
  return ZoneQuota::For(replicas, sizes);
}

std::vector<Load> FairShares(std::span<const Claimant> nodes, size_t replicas) {
  const ZoneQuota quota = QuotaOf(nodes, replicas);
  const std::map<ZoneId, std::vector<size_t>> zones = ByZone(nodes);
  std::vector<Vessel> zone_vessels;
  double total_weight = 0;
  for (const auto& [zone, members] : zones) {
    Vessel& vessel =
        zone_vessels.emplace_back(Vessel{.least = 1.0 * std::min(members.size(), quota.most - 1),
                                         .most = 1.0 * std::min(members.size(), quota.most)});
    for (const size_t member : members) vessel.weight += nodes[member].weight;
    total_weight += vessel.weight;
  }
  std::vector<Load> shares(nodes.size());
  const std::vector<double> zone_shares = Fill(zone_vessels, 1.0 * quota.replicas);
  auto zone_share = zone_shares.begin();
  for (const auto& [zone, members] : zones) {
    const std::vector<double> copies = DivideByWeight(nodes, members, *zone_share++);
    for (size_t i = 0; i < members.size(); ++i) {
      shares[members[i]] = {copies[i], nodes[members[i]].weight / total_weight};
    }
  }
  return shares;
}

std::vector<double> SharesWithinZones(std::span<const Claimant> nodes,
                                      std::span<const double> held) {
  std::vector<double> shares(nodes.size());
  for (const auto& [zone, members] : ByZone(nodes)) {
    double total = 0;
    for (const size_t member : members) total += held[member];
    const std::vector<double> copies = DivideByWeight(nodes, members, total);
    for (size_t i = 0; i < members.size(); ++i) shares[members[i]] = copies[i];
  }
  return shares;
}

}  // namespace chord
