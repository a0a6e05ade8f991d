#include "node/server/redis/pipeline.h"

#include "node/server/redis/reply.h"

namespace chord::redis {
namespace {

constexpr size_t kMostRunning = 4096;
constexpr size_t kMostMerged = 1024;
constexpr size_t kMostMergedBytes = 1 << 20;
constexpr size_t kMostKeptAhead = 32 << 20;
constexpr size_t kStartedAtOnce = 128;

bool IsGet(const Step& step) { return step.action == Step::Action::kInspect && step.wants_value; }

size_t SizeOf(const Record& record) { return record ? record.encoded().size() : 0; }

}  // namespace

void Pipeline::Add(Step step, bool stale) {
  const EntryId id = first_ + entries_.size();
  const uint64_t lane = std::hash<PositionView>()(step.operand.position());
  const size_t bytes = sizeof(Entry) + SizeOf(step.operand) + SizeOf(step.expected);
  bytes_ += bytes;
  entries_.push_back({.step = std::move(step), .lane = lane, .bytes = bytes, .stale = stale});
  if (const EntryId before = std::exchange(last_in_lane_[lane], id); before != 0) {
    At(before).next = id;
  } else {
    ready_.push(id);
  }
}

bool Pipeline::Start(Member& member, Time deadline, size_t room) {
  thread_local std::vector<Request> requests;
  const auto has_room = [&] {
    return running_ == 0 ||
           (running_ < kMostRunning && result_bytes_ + running_ * value_bytes_ < room);
  };
  bool started = false;
  while (!ready_.empty() && has_room()) {
    for (; !ready_.empty() && has_room() && requests.size() < kStartedAtOnce; ready_.pop()) {
      requests.push_back(Gather(ready_.top()));
      ++running_;
    }
    member.Prefetch(requests);
    for (Request& request : requests) {
      const EntryId id = request.ticket;
      request.deadline = deadline;
      if (result_bytes_ > kMaxReplyBytes && !request.writes()) {
        OnResult(id, {.outcome = Outcome::kTooMuchWork});
      } else {
        member.Submit(std::move(request),
                      [this, id](const Result& result) { OnResult(id, result); });
      }
    }
    requests.clear();
    started = true;
  }
  return started;
}

Request Pipeline::Gather(EntryId id) {
  Entry& first = At(id);
  first.group = 1;
  bool all_gets = IsGet(first.step);
  size_t bytes = first.bytes;
  for (EntryId next = first.next; next != 0 && first.group < kMostMerged; next = At(next).next) {
    const Entry& entry = At(next);
    bytes += entry.bytes;
    if (bytes > kMostMergedBytes || entry.stale != first.stale ||
        entry.step.operand.position() != first.step.operand.position()) {
      break;
    }
    all_gets = all_gets && IsGet(entry.step);
    ++first.group;
  }
  Request request;
  if (first.group == 1 || all_gets) {
    request = Request::Of(first.step);
    if (first.stale && all_gets) request.kind = RequestKind::kGetStale;
  } else {
    Update update;
    update.steps.reserve(first.group);
    for (EntryId next = id; update.steps.size() < first.group; next = At(next).next) {
      update.steps.push_back(At(next).step);
    }
    request = Request::Of(first.step.operand.position(), std::move(update));
  }
  request.ticket = id;
  return request;
}

void Pipeline::OnResult(EntryId id, const Result& result) {
  --running_;
  wake_();
  const bool needed = id == first_ + done_prefix_ && done_prefix_ < awaited_;
  if (result_bytes_ > kMostKeptAhead && IsAnswer(result.outcome) && !needed && OnlyReads(id)) {
    // The values are far larger than was guessed. This one is read again when there is room.
    return ready_.push(id);
  }
  const size_t count = result.steps.empty() ? At(id).group : result.steps.size();
  const char* last_value = nullptr;
  for (size_t i = 0; i < count; ++i) {
    const Step& step = At(id).step;
    StepResult one = result.steps.empty() ? result.OnlyStep() : result.steps[i];
    if (!step.wants_value && step.action == Step::Action::kPut) one.value = {};
    if (!step.writes() && one.outcome == Outcome::kUnknown) one.outcome = Outcome::kUnavailable;
    const char* value = one.value ? one.value.encoded().data() : nullptr;
    id = Finish(id, std::move(one), value != nullptr && std::exchange(last_value, value) != value);
  }
  // Those behind it were sent on the understanding that it came first.
  while (id != 0 && !IsAnswer(result.outcome))
    id = Finish(id, {.outcome = Outcome::kUnavailable}, false);
  if (id != 0) ready_.push(id);
  while (done_prefix_ < entries_.size() && entries_[done_prefix_].done) ++done_prefix_;
}

bool Pipeline::OnlyReads(EntryId id) {
  for (uint32_t left = At(id).group; left > 0; --left, id = At(id).next) {
    if (At(id).step.writes()) return false;
  }
  return true;
}

Pipeline::EntryId Pipeline::Finish(EntryId id, StepResult result, bool counts_value) {
  Entry& entry = At(id);
  bytes_ -= entry.bytes;
  const size_t value = counts_value ? SizeOf(result.value) : 0;
  value_bytes_ = std::max(value, value_bytes_ - value_bytes_ / 32);
  entry.bytes = sizeof(Entry) + value;
  bytes_ += entry.bytes;
  result_bytes_ += value;
  entry.step = {};
  entry.result = std::move(result);
  entry.done = true;
  if (entry.next == 0) last_in_lane_.erase(entry.lane);
  return entry.next;
}

bool Pipeline::Take(size_t count, absl::InlinedVector<StepResult, 1>& results) {
  awaited_ = done_prefix_ < count ? count : 0;
  if (awaited_ != 0) return false;
  for (done_prefix_ -= count; count > 0; --count, ++first_, entries_.pop_front()) {
    results.push_back(std::move(entries_.front().result));
    bytes_ -= entries_.front().bytes;
    result_bytes_ -= entries_.front().bytes - sizeof(Entry);
  }
  if (entries_.empty() && last_in_lane_.capacity() > kMostRunning) {
    last_in_lane_ = {};
    ready_ = {};
    entries_.shrink_to_fit();
  }
  return true;
}

}  // namespace chord::redis
