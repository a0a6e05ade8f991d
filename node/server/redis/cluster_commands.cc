// CLUSTER, for a ring with slots. Every node is a master, and none is listed as a replica, since
// clients take a node for one or the other.
#include <map>

#include "fmt/core.h"
#include "node/rpc/address.h"
#include "node/server/redis/command.h"

namespace chord::redis {
namespace {

struct Shard {
  std::string id;  // Clients expect 40 hexadecimal digits.
  Address address;
  std::vector<const SlotMap::Range*> ranges;
};

std::string LongId(uint64_t node) { return Hex(node) + std::string(24, '0'); }

std::map<NodeId, Shard> ShardsOf(Service& service) {
  std::map<NodeId, Shard> shards;
  for (const SlotMap::Range& range : service.slots.Ranges(*service.member)) {
    Shard& shard = shards[IdOf(*range.master)];
    if (shard.ranges.empty()) {
      shard.id = LongId(range.master->id());
      shard.address = Address::Parse(range.master->redis_address()).value_or(Address());
    }
    shard.ranges.push_back(&range);
  }
  return shards;
}

void Slots(Call& call) {
  Reply& reply = call.reply;
  const std::map<NodeId, Shard> shards = ShardsOf(call.service);
  const std::vector<SlotMap::Range>& ranges = call.service.slots.Ranges(*call.service.member);
  reply.Array(ranges.size());
  for (const SlotMap::Range& range : ranges) {
    const Shard& shard = shards.at(IdOf(*range.master));
    reply.Array(3);
    reply.Integer(range.first);
    reply.Integer(range.last);
    reply.Array(4);
    reply.Bulk(shard.address.host);
    reply.Integer(shard.address.port);
    reply.Bulk(shard.id);
    reply.Map(0);
  }
}

void Shards(Call& call) {
  Reply& reply = call.reply;
  const std::map<NodeId, Shard> shards = ShardsOf(call.service);
  reply.Array(shards.size());
  for (const auto& [id, shard] : shards) {
    reply.Map(2);
    reply.Bulk("slots");
    reply.Array(2 * shard.ranges.size());
    for (const SlotMap::Range* range : shard.ranges) {
      reply.Integer(range->first);
      reply.Integer(range->last);
    }
    reply.Bulk("nodes");
    reply.Array(1);
    reply.Map(7);
    reply.Field("id", shard.id);
    reply.Field("port", shard.address.port);
    reply.Field("ip", shard.address.host);
    reply.Field("endpoint", shard.address.host);
    reply.Field("role", "master");
    reply.Field("replication-offset", 0);
    reply.Field("health", "online");
  }
}

void Nodes(Call& call) {
  const NodeId self = call.service.member->router().state().self();
  std::string text;
  for (const auto& [id, shard] : ShardsOf(call.service)) {
    text += fmt::format("{} {}:{}@0 {}master - 0 0 1 connected", shard.id, shard.address.host,
                        shard.address.port, id == self ? "myself," : "");
    for (const SlotMap::Range* range : shard.ranges) {
      text += range->first == range->last ? fmt::format(" {}", range->first)
                                          : fmt::format(" {}-{}", range->first, range->last);
    }
    text += '\n';
  }
  call.reply.Text(text);
}

void ClusterInfo(Call& call) {
  call.reply.Text(
      fmt::format("cluster_state:ok\r\ncluster_slots_assigned:{0}\r\ncluster_slots_ok:{0}\r\n"
                  "cluster_slots_pfail:0\r\ncluster_slots_fail:0\r\ncluster_known_nodes:{1}\r\n"
                  "cluster_size:{1}\r\ncluster_current_epoch:1\r\ncluster_my_epoch:1\r\n",
                  kRedisSlots, ShardsOf(call.service).size()));
}

void Cluster(Call& call) {
  if (!call.service.cluster()) {
    return call.reply.Error("ERR This instance has cluster support disabled");
  }
  if (call.Is(1, "keyslot") && call.args.size() == 3) {
    return call.reply.Integer(RedisSlotOf(call.args[2]));
  }
  if (call.args.size() != 2) return call.UnknownSubcommand();
  if (call.Is(1, "slots")) return Slots(call);
  if (call.Is(1, "shards")) return Shards(call);
  if (call.Is(1, "nodes")) return Nodes(call);
  if (call.Is(1, "info")) return ClusterInfo(call);
  if (!call.Is(1, "myid")) return call.UnknownSubcommand();
  call.reply.Bulk(LongId(Raw(call.service.member->router().state().self())));
}

constexpr auto kClusterCommands =
    std::to_array<Command>({{"cluster", -2, Command::Kind::kRing, Cluster}});

}  // namespace

std::span<const Command> ClusterCommands() { return kClusterCommands; }

}  // namespace chord::redis
