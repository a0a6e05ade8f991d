#include "tools/chaos/report.h"

#include <cmath>
#include <map>

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "fmt/core.h"

namespace chord::chaos {
namespace {

constexpr double kLeft = 90;
constexpr double kPlotWidth = 990;
constexpr double kChartHeight = 130;
constexpr double kLaneHeight = 16;
constexpr double kGap = 44;
constexpr size_t kBuckets = 240;

constexpr std::string_view kStyle = R"(
body { font: 15px/1.5 system-ui, sans-serif; color: #1d2530; max-width: 1100px; margin: 2em auto; padding: 0 1em }
h1 { font-size: 1.4em } h2 { font-size: 1.1em; margin-top: 2em }
.passed, .failed { padding: .8em 1em; border-radius: 6px; font-weight: 600 }
.passed { background: #e1f5e6; color: #14602e } .failed { background: #fde5e3; color: #9c1c12 }
svg { width: 100% } svg text { font-size: 12px; fill: #55606e } svg .title { font-weight: 600; fill: #1d2530 }
line { stroke: #e3e7ec } polyline { fill: none; stroke-width: 1.5 } rect { fill: #d9822b }
pre { background: #f4f6f8; padding: 1em; overflow-x: auto }
td, th { text-align: left; padding: 0 1.5em 0 0 })";

std::string Escape(const std::string& text) {
  return absl::StrReplaceAll(text,
                             {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}});
}

double Seconds(int64_t microseconds) { return static_cast<double>(microseconds) / 1e6; }

struct Series {
  std::string name;
  std::string colour;
  std::vector<double> values;  // By bucket; NaN where there is none.
};

// Charts stacked over one time axis.
class Timeline {
 public:
  explicit Timeline(int64_t duration_us) : seconds_(std::max(Seconds(duration_us), 1e-3)) {}

  void AddFaults(const std::vector<FaultSpan>& faults) {
    Title("Faults", {});
    std::map<std::string, double> lanes;
    for (const FaultSpan& fault : faults) lanes[fault.kind];
    for (auto& [kind, y] : lanes) {
      y = std::exchange(y_, y_ + kLaneHeight);
      Label(y + kLaneHeight / 2, kind);
    }
    for (const FaultSpan& fault : faults) {
      const double x = X(Seconds(fault.start_us));
      body_ += fmt::format(
          R"(<rect x="{:.1f}" y="{}" width="{:.1f}" height="11"><title>{}: {}</title></rect>)", x,
          lanes[fault.kind] + 2, std::max(X(Seconds(fault.end_us)) - x, 1.0), Escape(fault.kind),
          Escape(fault.what));
    }
  }

  // `height_of` maps a value to the range from 0 to 1.
  template <typename HeightOf>
  void AddChart(const std::string& title, const std::vector<Series>& all,
                const std::vector<double>& marks, HeightOf height_of) {
    Title(title, all);
    y_ += kChartHeight;
    const auto y_of = [&](double v) {
      return y_ - kChartHeight * std::clamp(height_of(v), 0.0, 1.0);
    };
    for (const double mark : marks) Label(y_of(mark), fmt::format("{:g}", mark));
    for (const Series& series : all) {
      body_ += fmt::format(R"(<polyline stroke="{}" points=")", series.colour);
      for (size_t i = 0; i < series.values.size(); ++i) {
        if (std::isnan(series.values[i])) continue;
        const double middle = (static_cast<double>(i) + 0.5) * seconds_ / kBuckets;
        body_ += fmt::format("{:.1f},{:.1f} ", X(middle), y_of(series.values[i]));
      }
      body_ += "\"/>\n";
    }
  }

  std::string Finish() const {
    std::string axis;
    const double step = RoundUp(seconds_ / 12);
    for (int tick = 0; tick * step <= seconds_; ++tick) {
      axis += fmt::format(R"(<line x1="{0:.1f}" x2="{0:.1f}" y1="{1}" y2="{2}"/>)"
                          R"(<text x="{0:.1f}" y="{3}" text-anchor="middle">{4:g} s</text>)",
                          X(tick * step), kGap, y_, y_ + 18, tick * step);
    }
    return fmt::format(R"(<svg viewBox="0 0 1100 {}" role="img">{}{}</svg>)", y_ + 24, axis, body_);
  }

  // To 1, 2 or 5 times a power of ten.
  static double RoundUp(double value) {
    const double power = std::pow(10, std::floor(std::log10(value)));
    return power * (value <= power ? 1 : value <= 2 * power ? 2 : value <= 5 * power ? 5 : 10);
  }

 private:
  double X(double seconds) const { return kLeft + kPlotWidth * std::min(seconds / seconds_, 1.0); }

  void Title(const std::string& title, const std::vector<Series>& legend) {
    y_ += kGap;
    body_ += fmt::format(R"(<text class="title" x="{}" y="{}">{})", kLeft, y_ - 10, title);
    for (const Series& series : legend) {
      body_ += fmt::format(R"(<tspan dx="16" fill="{}">{}</tspan>)", series.colour, series.name);
    }
    body_ += "</text>\n";
  }

  void Label(double y, const std::string& text) {
    body_ += fmt::format(R"(<line x1="{0}" x2="{1}" y1="{2:.1f}" y2="{2:.1f}"/>)"
                         R"(<text x="{3}" y="{4:.1f}" text-anchor="end">{5}</text>)",
                         kLeft, kLeft + kPlotWidth, y, kLeft - 8, y + 4, Escape(text));
  }

  double seconds_;
  double y_ = 0;
  std::string body_;
};

std::string RenderTimeline(const Outcome& outcome) {
  Series answered{"answered", "#2468c8", std::vector<double>(kBuckets)};
  Series failed{"unavailable or unknown", "#c8322a", std::vector<double>(kBuckets)};
  std::vector<std::vector<double>> latencies(kBuckets);
  const int64_t duration_us = std::max<int64_t>(outcome.duration_us, 1);
  for (const Sample& sample : outcome.found.samples) {
    const size_t bucket = std::min<size_t>(sample.end_us * kBuckets / duration_us, kBuckets - 1);
    (sample.answered ? answered : failed).values[bucket] += kBuckets / Seconds(duration_us);
    latencies[bucket].push_back(sample.latency_us / 1000.0);
  }
  Series p50{"p50", "#2468c8"};
  Series p99{"p99", "#8a4fc4"};
  for (std::vector<double>& bucket : latencies) {
    absl::c_sort(bucket);
    p50.values.push_back(bucket.empty() ? NAN : bucket[bucket.size() / 2]);
    p99.values.push_back(bucket.empty() ? NAN : bucket[bucket.size() * 99 / 100]);
  }

  Timeline timeline(duration_us);
  timeline.AddFaults(outcome.faults);
  const double top = Timeline::RoundUp(std::max(*absl::c_max_element(answered.values), 1.0));
  timeline.AddChart("Operations a second", {answered, failed}, {0, top / 2, top},
                    [top](double value) { return value / top; });
  timeline.AddChart("Latency in ms", {p50, p99}, {0.1, 1, 10, 100, 1000},
                    [](double value) { return (std::log10(value) + 1) / 4.5; });
  return timeline.Finish();
}

}  // namespace

std::string Outcome::Verdict() const {
  const auto answered = absl::c_count_if(found.samples, [](const Sample& s) { return s.answered; });
  return fmt::format(
      "{}: {} operations ({} answered) under {} faults in {:.0f} s are {}; {} of {} acknowledged "
      "write-once keys were lost",
      passed() ? "passed" : "FAILED", found.samples.size(), answered, faults.size(),
      Seconds(duration_us), violation ? "not linearizable" : "linearizable", found.lost,
      found.acknowledged_once);
}

std::string Outcome::Coverage() const {
  return "checked: " + absl::StrJoin(found.checked, ", ", [](std::string* out, const auto& kind) {
           *out += fmt::format("{} {}", kind.second, kind.first);
         });
}

std::string RenderReport(const Outcome& outcome) {
  std::string page = fmt::format(
      R"(<!doctype html><html lang="en"><meta charset="utf-8"><title>ChordKV fault injection</title>)"
      R"(<style>{}</style><h1>ChordKV fault injection: seed {}, starting with {} nodes, partitioner {}</h1>)"
      R"(<p class="{}">{}</p><p>{}</p>)",
      kStyle, outcome.seed, outcome.nodes, Escape(outcome.partitioner),
      outcome.passed() ? "passed" : "failed", Escape(outcome.Verdict()),
      Escape(outcome.Coverage()));
  for (const std::string& failure : outcome.failures) {
    page += fmt::format(R"(<p class="failed">{}</p>)", Escape(failure));
  }
  page += RenderTimeline(outcome);
  if (outcome.violation) {
    page +=
        fmt::format("<h2>Offending operations</h2><p>Times are in microseconds.</p><pre>{}</pre>",
                    Escape(Describe(*outcome.violation)));
  }
  page += "<h2>Faults</h2><table><tr><th>From<th>For<th>Kind<th>What\n";
  for (const FaultSpan& fault : outcome.faults) {
    page +=
        fmt::format("<tr><td>{:.1f} s<td>{:.1f} s<td>{}<td>{}\n", Seconds(fault.start_us),
                    Seconds(fault.end_us - fault.start_us), Escape(fault.kind), Escape(fault.what));
  }
  return page + "</table></html>\n";
}

}  // namespace chord::chaos
