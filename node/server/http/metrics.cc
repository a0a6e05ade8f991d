#include "node/server/http/metrics.h"

#include <sys/stat.h>
#include <unistd.h>

#include <ctime>
#include <fstream>
#include <limits>
#include <sstream>

#include "node/core/member.h"
#include "prometheus/metric_family.h"
#include "prometheus/text_serializer.h"

namespace chord::http {
namespace {

namespace fs = std::filesystem;
using prometheus::MetricType;
using Labels = std::vector<prometheus::ClientMetric::Label>;

constexpr double kMicrosPerSecond = 1e6;

// In the order of their enums.
constexpr auto kKindNames = std::to_array({"read", "stale_read", "write", "scan", "watch"});
constexpr auto kEndingNames = std::to_array(
    {"ok", "not_found", "condition_failed", "invalid", "unavailable", "overloaded", "unknown"});
static_assert(kKindNames.size() == RequestStats::kKinds);
static_assert(kEndingNames.size() == RequestStats::kEndings);

void CountArc(const Member& member, const Fragment& fragment, MemberSample& sample) {
  const RoutingState& ring = member.router().state();
  const Leader* leader = fragment.leader();
  if (leader == nullptr) {
    if (!fragment.view.Names(ring.self())) return;
    const Follower* follower = fragment.follower();
    const bool led = follower != nullptr && follower->leader != NodeId::kNone;
    ++(led ? sample.arcs_followed : sample.arcs_leaderless);
    return;
  }
  ++sample.arcs_led;
  const NodeList& voters = fragment.view.voters;
  const Goal goal = leader->goal.value_or(Goal{voters, ring.self()});
  const size_t copies = absl::c_count_if(voters, ring.not_down());
  if (copies < std::min(ring.replicas, std::max(voters.size(), goal.voters.size())))
    ++sample.arcs_under_replicated;
  if (!goal.SamePlace({voters, ring.self()})) ++sample.arcs_to_hand_over;
}

class Exposition {
 public:
  // Starts a family, which the next calls add to.
  Exposition& Family(MetricType type, std::string name, std::string help) {
    families_.push_back({std::move(name), std::move(help), type});
    return *this;
  }
  Exposition& Gauge(std::string name, std::string help) {
    return Family(MetricType::Gauge, std::move(name), std::move(help));
  }
  Exposition& Counter(std::string name, std::string help) {
    return Family(MetricType::Counter, std::move(name), std::move(help));
  }

  Exposition& Add(double value, Labels labels = {}) {
    prometheus::ClientMetric& metric = families_.back().metric.emplace_back();
    metric.label = std::move(labels);
    metric.counter.value = metric.gauge.value = value;
    return *this;
  }

  template <typename Histogram>
  void AddHistogram(const Histogram& from, double per_unit, Labels labels = {}) {
    Add(0, std::move(labels));
    prometheus::ClientMetric::Histogram& to = families_.back().metric.back().histogram;
    to.sample_sum = from.sum / per_unit;
    for (size_t i = 0; i < from.counts.size(); ++i) {
      to.sample_count += from.counts[i];
      to.bucket.push_back({to.sample_count, i < Histogram::kUpperBounds.size()
                                                ? Histogram::kUpperBounds[i] / per_unit
                                                : std::numeric_limits<double>::infinity()});
    }
  }

  std::string Text() const {
    std::ostringstream text;
    prometheus::TextSerializer().Serialize(text, families_);
    return std::move(text).str();
  }

 private:
  std::vector<prometheus::MetricFamily> families_;
};

void AddRequests(const MemberSample& sample, Exposition& out) {
  const RequestStats& stats = sample.requests;
  out.Counter("chord_requests_total", "Requests that clients sent to this node, by how they ended");
  for (size_t kind = 0; kind < RequestStats::kKinds; ++kind) {
    for (size_t ending = 0; ending < RequestStats::kEndings; ++ending) {
      out.Add(stats.ended[kind][ending],
              {{"kind", kKindNames[kind]}, {"outcome", kEndingNames[ending]}});
    }
  }
  out.Family(MetricType::Histogram, "chord_request_duration_seconds",
             "From when this node took a request to when it had the result");
  for (size_t kind = 0; kind < RequestStats::kTimedKinds; ++kind)
    out.AddHistogram(stats.latency[kind], kMicrosPerSecond, {{"kind", kKindNames[kind]}});
  out.Family(MetricType::Histogram, "chord_request_hops",
             "Forwards and lookup steps that a request took")
      .AddHistogram(stats.hops, 1);
  out.Gauge("chord_requests_in_flight", "Requests under way, from clients and peers")
      .Add(sample.requests_under_way);
  out.Counter("chord_peer_requests_total", "Requests that other nodes forwarded to this one")
      .Add(stats.from_peers);
}

void AddReplication(const MemberSample& sample, Exposition& out) {
  const auto count = [&](Event event) { return sample.events[static_cast<size_t>(event)]; };
  out.Counter("chord_elections_total", "Elections in which this node stood, each for one arc")
      .Add(count(Event::kElectionWon), {{"outcome", "won"}})
      .Add(count(Event::kElectionLost), {{"outcome", "lost"}});
  out.Counter("chord_keys_expired_total", "Keys that this node deleted at their deadline")
      .Add(count(Event::kKeyExpired) + count(Event::kKeyReaped));
  out.Gauge("chord_arcs", "Arcs of which this node is a replica")
      .Add(sample.arcs_led, {{"role", "leader"}})
      .Add(sample.arcs_followed, {{"role", "follower"}})
      .Add(sample.arcs_leaderless, {{"role", "leaderless"}});
  out.Gauge("chord_arcs_under_replicated", "Arcs led here that have too few voters up")
      .Add(sample.arcs_under_replicated);
  out.Gauge("chord_handover_backlog_arcs", "Arcs led here whose voters or leader are to change")
      .Add(sample.arcs_to_hand_over);
  out.Counter("chord_handover_bytes_total", "What this node has copied to new replicas")
      .Add(sample.handover_bytes);
  out.Gauge("chord_handover_paused", "1 while handover is paused").Add(sample.handover_paused);
}

void AddMember(const MemberSample& sample, Exposition& out) {
  out.Gauge("chord_node_info", "Which node this is")
      .Add(1, {{"id", sample.node_id},
               {"ring", sample.ring_id},
               {"address", sample.address},
               {"zone", sample.zone}});
  out.Gauge("chord_nodes", "The nodes that this one knows, itself included")
      .Add(sample.nodes_up, {{"state", "up"}})
      .Add(sample.nodes_down, {{"state", "down"}})
      .Add(sample.nodes_dead, {{"state", "dead"}});
  out.Gauge("chord_clock_skew_seconds", "How far this machine's clock is ahead of the ring's")
      .Add(sample.clock_skew_ms / 1000.0);
  out.Gauge("chord_clock_disputed", "1 while too few clocks agree to tell which is right")
      .Add(sample.clock_disputed);
  AddRequests(sample, out);
  AddReplication(sample, out);
}

// What can't be read is left out, which is how Prometheus says "unknown".
void AddDisk(const fs::path& data_dir, Exposition& out) {
  std::error_code error;
  if (const fs::space_info space = fs::space(data_dir, error); !error) {
    out.Gauge("chord_disk_size_bytes", "Of the data directory's file system").Add(space.capacity);
    out.Gauge("chord_disk_available_bytes", "Room left on it").Add(space.available);
  }
  uint64_t used = 0;
  for (fs::recursive_directory_iterator file(data_dir,
                                             fs::directory_options::skip_permission_denied, error);
       !error && file != fs::end(file); file.increment(error)) {
    // By blocks, since files are given room beyond their size. One may just have been deleted.
    if (struct stat info{}; lstat(file->path().c_str(), &info) == 0)
      used += info.st_blocks * S_BLKSIZE;
  }
  if (!error) out.Gauge("chord_disk_used_bytes", "What the data directory takes").Add(used);
}

void AddProcess(Exposition& out) {
  if (timespec cpu{}; clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &cpu) == 0) {
    out.Counter("process_cpu_seconds_total", "User and system CPU time")
        .Add(cpu.tv_sec + cpu.tv_nsec / 1e9);
  }
  if (uint64_t all = 0, resident = 0; std::ifstream("/proc/self/statm") >> all >> resident)
    out.Gauge("process_resident_memory_bytes", "Memory in use").Add(resident * getpagesize());
}

}  // namespace

MemberSample MemberSample::Of(Member& member) {
  const RoutingState& ring = member.router().state();
  const Replicator& replicator = member.replicator();
  MemberSample sample{.node_id = Hex(ring.self()),
                      .ring_id = Hex(member.settings().uid()),
                      .address = ring.directory.self().address(),
                      .zone = ring.directory.self().zone(),
                      .ready = member.Readiness().ok(),
                      .requests = member.dispatcher().stats(),
                      .requests_under_way = member.dispatcher().under_way(),
                      .events = replicator.events(),
                      .handover_bytes = replicator.handover_bytes(),
                      .handover_paused = member.layout().handover_paused(),
                      .clock_skew_ms = member.ring_clock().skew_ms(),
                      .clock_disputed = member.ring_clock().disputed()};
  for (size_t i = 0; i < replicator.fragments().size(); ++i)
    CountArc(member, replicator.fragments()[i], sample);
  for (const auto& [id, node] : ring.directory.nodes()) {
    if (HasLeft(*node)) continue;
    ++(ring.not_down()(id)        ? sample.nodes_up
       : ring.liveness.IsDead(id) ? sample.nodes_dead
                                  : sample.nodes_down);
  }
  return sample;
}

std::string Metrics(const std::optional<MemberSample>& sample, const fs::path& data_dir) {
  Exposition out;
  out.Gauge("chord_build_info", "Which release this is").Add(1, {{"version", CHORD_VERSION}});
  out.Gauge("chord_ready", "1 while /readyz says so").Add(sample && sample->ready);
  if (sample) AddMember(*sample, out);
  AddDisk(data_dir, out);
  AddProcess(out);
  return out.Text();
}

}  // namespace chord::http
