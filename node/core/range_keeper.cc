#include "node/core/range_keeper.h"

#include "node/core/scan.h"
#include "node/ring/limits.h"

namespace chord {
namespace {

constexpr std::chrono::seconds kSurveyEvery{1};
constexpr std::chrono::seconds kLongestRest{15};
constexpr uint32_t kPageKeys = 10000;

}  // namespace

uint64_t RangeKeeper::Epoch() {
  for (const auto& [id, node] : router_.directory().nodes()) {
    versions_seen_[id] = std::max<uint64_t>(versions_seen_[id], node->version());
  }
  uint64_t epoch = charter_.layout().version();
  for (const auto& [id, version] : versions_seen_) epoch += 1 + version;
  return epoch;
}

std::optional<Duration> RangeKeeper::SettledAgo() {
  if (!settled_at_ || settled_epoch_ != Epoch() || !charter_.leads_register()) return std::nullopt;
  return surroundings_.now() - *settled_at_;
}

void RangeKeeper::Tick() {
  if (!view_.partitioner().ordered() || survey_ || charter_.pending() || !charter_.leads_register())
    return;
  // Counting rereads what was written since the last time, so it gets a small part of the time.
  const Duration rest = hurried_ ? std::min<Duration>(took_, kSurveyEvery)
                                 : std::clamp<Duration>(20 * took_, kSurveyEvery, kLongestRest);
  if (surroundings_.now() < ended_at_ + rest) return;
  hurried_ = false;
  survey_.emplace(Survey{surroundings_.now(), Epoch(), charter_.layout().version(),
                         RangesOf(charter_.layout())});
  Count();
}

Arc RangeKeeper::ArcOf(size_t range) const {
  const std::vector<Range>& ranges = survey_->ranges;
  return view_.partitioner().ArcOf({}, ranges[range].shard.from(),
                                   range + 1 < ranges.size() ? ranges[range + 1].shard.from() : "");
}

void RangeKeeper::Count() {
  const size_t count = survey_->uncounted = survey_->ranges.size();
  for (size_t i = 0; i < count; ++i) {
    ScanRing(dispatcher_, view_, surroundings_.clock,
             {.kind = RequestKind::kCount, .arcs = {ArcOf(i)}, .timeout = kDefaultTimeout / 2},
             [this, i](const Result& result) {
               survey_->ranges[i].keys = result.count;
               survey_->failed = survey_->failed || !result.page;
               if (--survey_->uncounted == 0) survey_->failed ? End(false) : Measure();
             });
  }
}

void RangeKeeper::Measure() {
  registry_.Change(
      [this](Roster& roster) {
        const std::vector<Descriptor*> nodes = roster.Active();
        survey_->size = nodes.empty() ? 0 : RangeSize(survey_->ranges, nodes);
        return absl::OkStatus();
      },
      [this](const absl::Status& status) {
        if (!status.ok() || survey_->size == 0) return End(false);
        for (const Range& range : survey_->ranges)
          survey_->last_number = std::max(survey_->last_number, range.shard.number());
        CutNext();
      });
}

void RangeKeeper::CutNext() {
  Survey& survey = *survey_;
  for (; survey.next < survey.ranges.size(); ++survey.next) {
    const Range& range = survey.ranges[survey.next];
    if (IsOversized(range, survey.size)) {
      survey.cutter.emplace(range, survey.size, survey.last_number);
      return ReadKeys(ArcOf(survey.next));
    }
    survey.cut.push_back(range);
  }
  Record();
}

void RangeKeeper::ReadKeys(Arc arc) {
  const RingScan scan{RequestKind::kScanKeys, {arc}, kPageKeys, kDefaultTimeout / 2};
  ScanRing(dispatcher_, view_, surroundings_.clock, scan,
           [this, end = std::move(arc.end)](const Result& result) {
             if (!result.page) return End(false);
             RangeCutter& cutter = *survey_->cutter;
             for (const chord::Record& record : result.page->records)
               cutter.Add(view_.partitioner().KeyAt(record.position()));
             if (result.page->end < end) return ReadKeys({result.page->end, end});
             absl::c_copy(cutter.parts(), std::back_inserter(survey_->cut));
             ++survey_->next;
             CutNext();
           });
}

void RangeKeeper::Record() {
  registry_.Change(
      [this](Roster& roster) {
        v1::Layout& layout = roster.layout();
        const std::vector<Descriptor*> nodes = roster.Active();
        if (layout.version() != survey_->version || nodes.empty())
          return absl::AbortedError("outdated");
        std::vector<Range> ranges = survey_->cut;
        ArrangeRanges(roster.ring(), nodes, ranges);
        const auto same = [](const Range& a, const Range& b) {
          return a.shard.from() == b.shard.from() && a.shard.id() == b.shard.id();
        };
        if (absl::c_equal(ranges, survey_->ranges, same)) return absl::OkStatus();
        layout.clear_shards();
        for (Range& range : ranges) *layout.add_shards() = std::move(range.shard);
        layout.set_version(layout.version() + 1);
        return absl::OkStatus();
      },
      [this](const absl::Status& status) {
        End(status.ok() && charter_.layout().version() == survey_->version);
      });
}

void RangeKeeper::End(bool settled) {
  settled_at_ = settled ? std::optional(survey_->started) : std::nullopt;
  settled_epoch_ = survey_->epoch;
  ended_at_ = surroundings_.now();
  took_ = settled ? ended_at_ - survey_->started : std::chrono::milliseconds(100);
  survey_.reset();
}

}  // namespace chord
