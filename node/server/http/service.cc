#include "node/server/http/service.h"

#include <map>
#include <thread>

#include "node/server/http/access.h"
#include "node/server/http/dashboard.h"
#include "node/server/http/listener.h"
#include "node/server/http/metrics.h"
#include "node/server/http/page.h"
#include "node/server/visit.h"
#include "spdlog/spdlog.h"

namespace chord::http {
namespace {

constexpr std::chrono::seconds kLoopPatience{5};

// Only the page's own files may run or load, and no string may be taken for markup.
constexpr std::string_view kContentSecurityPolicy =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'";

std::string MediaTypeOf(const std::filesystem::path& name) {
  const std::map<std::string, std::string> types = {{".css", "text/css"},
                                                    {".html", "text/html"},
                                                    {".js", "text/javascript"},
                                                    {".svg", "image/svg+xml"}};
  return types.at(name.extension()) + "; charset=utf-8";
}

Response Verdict(const absl::StatusOr<std::string>& verdict) {
  return verdict.ok() ? Response::Text(Code::kOk, *verdict) : Response::Failure(verdict.status());
}

class Service {
 public:
  Service(Access access, std::filesystem::path data_dir, Host& host, Endpoints& nodes)
      : access_(std::move(access)),
        data_dir_(std::move(data_dir)),
        host_(host),
        dashboard_(host, nodes) {
    routes_ = {
        {"/healthz", {.answer = [this](auto&) { return Health(); }, .open = true}},
        {"/readyz", {.answer = [this](auto&) { return Readiness(); }, .open = true}},
        {"/metrics", {[this](auto&) { return Scrape(); }}},
        {"/api/ring", {[this](auto& request) { return dashboard_.Ring(request); }}},
        {"/api/keys", {[this](auto&) { return dashboard_.Keys(); }}},
        {"/api/fingers", {[this](auto& request) { return dashboard_.Fingers(request); }}},
        {"/api/lookup", {[this](auto& request) { return dashboard_.Lookup(request); }, "POST"}}};
    for (const PageFile& file : PageFiles()) {
      routes_[file.name == "index.html" ? "/" : "/" + std::string(file.name)] = {
          [file, type = MediaTypeOf(file.name)](auto&) {
            return Response{.body = std::string(file.content), .type = type};
          }};
    }
  }

  Response Handle(const Request& request) const {
    Response response = Answer(request);
    response.headers.insert(response.headers.end(),
                            {{"Content-Security-Policy", std::string(kContentSecurityPolicy)},
                             {"X-Content-Type-Options", "nosniff"},
                             {"Cross-Origin-Resource-Policy", "same-origin"},
                             {"Cache-Control", "no-store"}});
    return response;
  }

 private:
  struct Route {
    Handler answer;
    std::string method = "GET";
    bool open = false;  // To anyone who can connect.
  };

  Response Answer(const Request& request) const {
    const auto found = routes_.find(request.path);
    if (found == routes_.end() || !found->second.open) {
      if (std::optional<Response> refusal = access_.Refusal(request)) return std::move(*refusal);
    }
    if (found == routes_.end())
      return Response::Text(Code::kNotFound, "no such page; try /, /metrics, /healthz or /readyz");
    const Route& route = found->second;
    if (request.method == route.method) return route.answer(request);
    Response refusal = Response::Text(Code::kMethodNotAllowed, "use " + route.method);
    refusal.headers.emplace_back("Allow", route.method);
    return refusal;
  }

  Response Health() const {
    return Verdict(Visit<std::string>(host_, AfterWaiting(kLoopPatience),
                                      [](const auto& reply) { reply("ok"); }));
  }

  // A node learns that it has caught up a moment after its leaders, and so `chord wait`, know it.
  Response Readiness() const {
    constexpr std::chrono::milliseconds kMoment{400};
    for (const auto given_up = AfterWaiting(kMoment);; std::this_thread::sleep_for(kPollEvery)) {
      const absl::StatusOr<std::string> ready = VisitMember<std::string>(
          host_, AfterWaiting(kLoopPatience), [](Member& member, const auto& reply) {
            const absl::Status status = member.Readiness();
            status.ok() ? reply("ready") : reply(status);
          });
      if (!absl::IsUnavailable(ready.status()) || given_up()) return Verdict(ready);
    }
  }

  Response Scrape() const {
    using Sample = std::optional<MemberSample>;
    const absl::StatusOr<Sample> sample =
        Visit<Sample>(host_, AfterWaiting(kLoopPatience), [this](const auto& reply) {
          const absl::StatusOr<Member*> member = host_.Serving();
          reply(member.ok() ? MemberSample::Of(**member) : Sample());
        });
    // A node that waits for its disk still has that to report.
    if (!sample.ok() && !host_.halted) return Response::Failure(sample.status());
    return {.body = Metrics(sample.value_or(Sample()), data_dir_),
            .type = "text/plain; version=0.0.4; charset=utf-8"};
  }

  const Access access_;
  const std::filesystem::path data_dir_;
  Host& host_;
  Dashboard dashboard_;
  std::map<std::string, Route> routes_;
};

}  // namespace

absl::Status Serve(Options options, Host& host, Endpoints& nodes) {
  const absl::StatusOr<Address> address = Address::Parse(options.listen);
  const absl::StatusOr<bool> loopback = address.ok() ? address->IsLoopback() : address.status();
  if (!loopback.ok()) return loopback.status();
  Access access{.accepts_password = std::move(options.accepts_password)};
  if (*loopback) access.loopback_host = address->host;
  const auto service =
      std::make_shared<Service>(std::move(access), std::move(options.data_dir), host, nodes);
  absl::Status status = Listen(*address, options.set_up_tls, [service](const Request& request) {
    return service->Handle(request);
  });
  if (status.ok()) {
    spdlog::info("the dashboard is at {}://{}/", options.set_up_tls ? "https" : "http",
                 options.listen);
  }
  return status;
}

}  // namespace chord::http
