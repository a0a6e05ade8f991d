#include "node/server/http/dashboard.h"

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "chord/v1/admin.grpc.pb.h"
#include "node/rpc/endpoints.h"
#include "node/rpc/status_json.h"
#include "node/rpc/survey.h"
#include "node/server/http/ring_picture.h"
#include "node/server/visit.h"

namespace chord::http {
namespace {

using std::chrono::milliseconds;

// Just under the page's period.
constexpr milliseconds kSurveyLasts{900};
// Under many writes a count scans much of the store, so counting rests for most of the time.
constexpr milliseconds kCountLasts{2000};
constexpr milliseconds kSlowCountLasts{60000};
constexpr milliseconds kCallTimeout{5000};
constexpr milliseconds kCountTimeout{20000};
constexpr int kMostTokensInWeb = 128;

// Messages may quote a peer's bytes.
std::string Dump(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

Response JsonResponse(std::string text) {
  return {.body = std::move(text), .type = "application/json"};
}

// Ours are all numbers or plain words, so nothing needs decoding.
std::string Parameter(const Request& request, const std::string& name) {
  std::map<std::string, std::string> parameters =
      absl::StrSplit(request.query, absl::ByAnyChar("&="));
  return parameters[name];
}

template <typename Answer, typename Question, typename Method>
absl::StatusOr<Answer> Call(Endpoints& nodes, const std::string& address, Duration timeout,
                            Method method, const Question& question) {
  Answer answer;
  const absl::Status status = nodes.Call(address, timeout, [&](const auto& channel, auto& context) {
    return (*v1::Admin::NewStub(channel).*method)(&context, question, &answer);
  });
  if (!status.ok()) return status;
  return answer;
}

// Of reads and writes only: an ordered ring scans by itself, and watches wait on purpose.
Json TrafficJson(const RequestStats& stats) {
  using enum RequestStats::Kind;
  uint64_t requests = 0;
  uint64_t microseconds = 0;
  for (const RequestStats::Kind kind : {kRead, kStaleRead, kWrite}) {
    const RequestStats::Microseconds& latency = stats.latency[static_cast<size_t>(kind)];
    requests = absl::c_accumulate(latency.counts, requests);
    microseconds += latency.sum;
  }
  return {{"at_ms", Millis(MonotonicNow().time_since_epoch())},
          {"requests", requests},
          {"microseconds", microseconds}};
}

Json PlacementJson(const RingPicture& picture, const RingStatus& status) {
  std::map<NodeId, size_t> indexes;
  for (const RingStatus::Node& node : status.nodes)
    indexes.emplace(IdOf(node.member.node()), indexes.size());
  Json tokens = Json::array();
  Json nodes = Json::array();
  for (const RingPicture::TokenArc& arc : picture.arcs) {
    tokens.push_back(std::to_string(arc.token));
    Json& holders = nodes.emplace_back();
    for (const NodeId node : arc.nodes) holders.push_back(indexes.at(node));
  }
  return {{"tokens", std::move(tokens)}, {"nodes", std::move(nodes)}};
}

Json TransfersJson(const RingPicture& picture) {
  Json transfers = Json::array();
  for (const auto& [ends, arcs] : picture.transfers)
    transfers.push_back({{"from", Hex(ends.first)}, {"to", Hex(ends.second)}, {"arcs", arcs}});
  return transfers;
}

// On a large ring most fingers are the successor, so runs share an entry.
Json FingerRuns(const v1::GetFingersResponse::VirtualNode& vnode) {
  Json runs = Json::array();
  for (int i = 0; i < vnode.fingers_size(); ++i) {
    const Id token = vnode.fingers(i).token();
    if (i == 0 || token != vnode.fingers(i - 1).token())
      runs.push_back({{"first", i + 1}, {"token", std::to_string(token)}});
    runs.back()["last"] = i + 1;
  }
  return runs;
}

Json WebJson(const v1::GetFingersResponse& node) {
  Json web = Json::array();
  const int stride = (node.vnodes_size() + kMostTokensInWeb - 1) / kMostTokensInWeb;
  for (int i = 0; i < node.vnodes_size(); i += stride) {
    std::vector<Id> tokens = {node.vnodes(i).token()};
    for (const auto& finger : node.vnodes(i).fingers()) {
      if (!absl::c_linear_search(tokens, finger.token())) tokens.push_back(finger.token());
    }
    web.push_back(Decimals(tokens));
  }
  return web;
}

}  // namespace

struct Dashboard::Snapshot {
  std::vector<Descriptor> up;
  std::string digest;
  std::string brief;  // For a page that has the placement with this digest.
  std::string full;
};

Dashboard::Dashboard(Host& host, Endpoints& nodes)
    : host_(host),
      nodes_(nodes),
      snapshot_(kSurveyLasts, kSurveyLasts, [this] { return TakeSnapshot(); }),
      key_counts_(kCountLasts, kSlowCountLasts, [this] { return CountKeys(); }) {}

Shared<Dashboard::Snapshot>::Value Dashboard::TakeSnapshot() {
  const absl::StatusOr<RequestStats> stats = VisitMember<RequestStats>(
      host_, AfterWaiting(kCallTimeout),
      [](Member& member, const auto& reply) { reply(member.dispatcher().stats()); });
  if (!stats.ok()) return stats.status();
  Json overview = {{"traffic", TrafficJson(*stats)}};
  const absl::StatusOr<Survey> survey = TakeSurvey(nodes_, kCallTimeout);
  if (!survey.ok()) return survey.status();

  const RingStatus status = Assess(survey->reports, survey->disk_problems);
  const RingPicture picture(RingMap(status.settings, status.layout, status.Members()),
                            survey->reports);
  Json placement = PlacementJson(picture, status);
  // The placement refers to nodes by their order, and the page draws it by their states.
  std::string drawn = Dump(placement);
  for (const RingStatus::Node& node : status.nodes)
    drawn += NameOf(node.member.node()) + StateOf(node.member);
  std::string states;
  for (const RingPicture::TokenArc& arc : picture.arcs)
    states += std::to_string(static_cast<int>(arc.state));

  const auto snapshot = std::make_shared<Snapshot>();
  snapshot->up = NodesThatAnswered(*survey, nodes_);
  snapshot->digest = Hex(std::hash<std::string>()(drawn));
  overview.update({{"self", Hex(survey->reports.front().ring().node_id())},
                   {"status", ToJson(status)},
                   {"digest", snapshot->digest},
                   {"arcs", states},
                   {"transfers", TransfersJson(picture)}});
  snapshot->brief = Dump(overview);
  overview["placement"] = std::move(placement);
  snapshot->full = Dump(overview);
  return snapshot;
}

Response Dashboard::Ring(const Request& request) {
  const Shared<Snapshot>::Value snapshot = snapshot_.Get();
  if (!snapshot.ok()) return Response::Failure(snapshot.status());
  const Snapshot& ring = **snapshot;
  return JsonResponse(Parameter(request, "have") == ring.digest ? ring.brief : ring.full);
}

// One node at a time, so that looking never slows all replicas of a key at once.
Shared<std::string>::Value Dashboard::CountKeys() {
  const Shared<Snapshot>::Value snapshot = snapshot_.Get();
  if (!snapshot.ok()) return snapshot.status();
  v1::GetReportRequest request;
  request.set_count_keys(true);
  Json counts = Json::object();
  for (const Descriptor& node : (*snapshot)->up) {
    const absl::StatusOr<v1::NodeReport> report = Call<v1::NodeReport>(
        nodes_, node.address(), kCountTimeout, &v1::Admin::Stub::GetReport, request);
    if (!report.ok()) continue;
    counts[Hex(report->ring().node_id())] = {{"keys", report->keys()},
                                             {"replica_keys", report->replica_keys()}};
  }
  return std::make_shared<const std::string>(Dump(counts));
}

Response Dashboard::Keys() {
  const Shared<std::string>::Value counts = key_counts_.Get();
  return counts.ok() ? JsonResponse(**counts) : Response::Failure(counts.status());
}

absl::StatusOr<std::pair<uint64_t, std::string>> Dashboard::FindToken(const Request& request) {
  Id token = 0;
  if (!absl::SimpleAtoi(Parameter(request, "token"), &token))
    return absl::InvalidArgumentError("give one of the ring's tokens, in decimal, as ?token=");
  const Shared<Snapshot>::Value snapshot = snapshot_.Get();
  if (!snapshot.ok()) return snapshot.status();
  for (const Descriptor& node : (*snapshot)->up) {
    if (absl::c_binary_search(node.tokens(), token)) return std::pair(token, node.address());
  }
  return absl::NotFoundError("no node that is up has token " + std::to_string(token));
}

Response Dashboard::Fingers(const Request& request) {
  const auto found = FindToken(request);
  if (!found.ok()) return Response::Failure(found.status());
  const absl::StatusOr<v1::GetFingersResponse> node = Call<v1::GetFingersResponse>(
      nodes_, found->second, kCallTimeout, &v1::Admin::Stub::GetFingers, v1::GetFingersRequest());
  if (!node.ok()) return Response::Failure(node.status());
  for (const v1::GetFingersResponse::VirtualNode& vnode : node->vnodes()) {
    if (vnode.token() != found->first) continue;
    return JsonResponse(Dump({{"token", std::to_string(vnode.token())},
                              {"predecessor", std::to_string(vnode.predecessor())},
                              {"successors", Decimals(vnode.successors())},
                              {"fingers", FingerRuns(vnode)},
                              {"web", WebJson(*node)}}));
  }
  return Response::Text(Code::kNotFound, "that token has just moved");
}

// The key is the body, so it may be any bytes, and stays out of proxies' logs.
Response Dashboard::Lookup(const Request& request) {
  v1::Route route{};
  if (!v1::Route_Parse(absl::AsciiStrToUpper(Parameter(request, "route")), &route))
    return Response::Text(Code::kBadRequest, "?route= must be walk, fingers, successors or best");
  const auto start = FindToken(request);
  if (!start.ok()) return Response::Failure(start.status());
  v1::LookupRequest lookup;
  lookup.set_key(request.body);
  lookup.set_route(route);
  const absl::StatusOr<v1::LookupResponse> found = Call<v1::LookupResponse>(
      nodes_, start->second, kCallTimeout, &v1::Admin::Stub::Lookup, lookup);
  if (!found.ok()) return Response::Failure(found.status());
  std::vector<Id> replicas;
  for (const v1::TokenHolder& replica : found->replicas()) replicas.push_back(replica.token());
  return JsonResponse(Dump({{"id", std::to_string(found->id())},
                            {"path", Decimals(found->path())},
                            {"owner", std::to_string(found->owner().token())},
                            {"replicas", Decimals(replicas)}}));
}

}  // namespace chord::http
