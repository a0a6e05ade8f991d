#include "node/core/coalescer.h"

namespace chord {
namespace {

// For one key. They are a small part of what the dispatcher allows in all.
constexpr size_t kMostWaiting = 65536;
constexpr size_t kMostOthers = 16384;
constexpr size_t kMostOtherBytes = 64 << 20;

}  // namespace

void Coalescer::Submit(Request request, bool from_peer, Callback done) {
  if (last_ == keys_.end() || last_->first.first != request.position() ||
      last_->first.second != from_peer) {
    last_ = keys_.try_emplace({Position(request.position()), from_peer}).first;
  }
  Key& key = last_->second;
  const bool is_get = request.kind == RequestKind::kGet;
  if (is_get ? key.waiting.size() >= kMostWaiting
             : key.others >= kMostOthers || key.other_bytes >= kMostOtherBytes) {
    if (!from_peer) stats_.Count(request, {.outcome = Outcome::kOverloaded}, Duration());
    return done({.outcome = Outcome::kOverloaded});
  }
  if (is_get) {
    key.subject = std::move(request.subject);
    return key.waiting.push_back({clock_.now, request.deadline, std::move(done)});
  }
  const size_t bytes = request.bytes();
  ++key.others;
  key.other_bytes += bytes;
  run_(std::move(request), from_peer, [&key, bytes, done = std::move(done)](Result result) {
    --key.others;
    key.other_bytes -= bytes;
    done(std::move(result));
  });
}

bool Coalescer::Flush() {
  bool started = false;
  for (auto it = keys_.begin(); it != keys_.end();) {
    Key& key = it->second;
    if (!key.getting && key.waiting.empty() && key.others == 0) {
      it = keys_.erase(it);
      last_ = keys_.end();
      continue;
    }
    if (!key.getting && !key.waiting.empty()) {
      started = key.getting = true;
      key.riding.swap(key.waiting);
      gets_shared_ += key.riding.size() - 1;
      const Time deadline = absl::c_max_element(key.riding, [](auto& a, auto& b) {
                              return a.deadline < b.deadline;
                            })->deadline;
      run_({.subject = key.subject, .deadline = deadline}, it->first.second,
           [this, it](const Result& result) { OnGot(it, result); });
    }
    ++it;
  }
  return started;
}

void Coalescer::OnGot(Keys::iterator key, const Result& result) {
  key->second.getting = false;
  for (const Rider& rider : std::exchange(key->second.riding, {})) {
    Answer(rider, key->first.second,
           {.outcome = result.outcome, .hops = result.hops, .record = result.record});
  }
}

void Coalescer::Answer(const Rider& rider, bool from_peer, Result result) {
  if (!from_peer)
    stats_.Count(RequestStats::Kind::kRead, result.outcome, clock_.now - rider.began, result.hops);
  rider.done(std::move(result));
}

void Coalescer::Tick() {
  std::vector<std::pair<Rider, bool>> late;
  for (auto& entry : keys_) {
    for (std::vector<Rider>* riders : {&entry.second.riding, &entry.second.waiting}) {
      std::erase_if(*riders, [&](Rider& rider) {
        if (clock_.now < rider.deadline) return false;
        late.emplace_back(std::move(rider), entry.first.second);
        return true;
      });
    }
  }
  for (const auto& [rider, from_peer] : late)
    Answer(rider, from_peer, {.outcome = from_peer ? Outcome::kNotLeader : Outcome::kUnavailable});
}

}  // namespace chord
