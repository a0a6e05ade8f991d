#include "client/engine.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "node/ring/limits.h"

namespace chord {
namespace {

using std::chrono::milliseconds;

constexpr milliseconds kTick{20};
// Beyond a stall, before a leader is bypassed: it may only be busy.
constexpr milliseconds kPatience{700};
constexpr milliseconds kFetchGap{50};
constexpr milliseconds kFetchTimeout{1000};
constexpr size_t kMaxUnfinishedOps = 1 << 20;
constexpr size_t kEntriesTriedAtOnce = 3;

// Links each operation to the next on its key, and returns those that wait for none.
std::vector<uint32_t> ChainByKey(Call& call) {
  call.next_on_key.resize(call.ops.size());
  call.followers.resize(call.ops.size());
  std::vector<uint32_t> first;
  first.reserve(call.ops.size());
  const bool ordered = call.ops.size() > 1 && absl::c_any_of(call.ops, [](const Op& op) {
                         return op.kind != Op::Kind::kGet;
                       });
  absl::flat_hash_map<std::string_view, uint32_t> last(ordered ? 2 * call.ops.size() : 0);
  for (uint32_t i = 0; i < call.ops.size(); ++i) {
    const Op& op = call.ops[i];
    call.results[i].status =
        CheckSizes(op.key, op.value.size() > op.expected.size() ? op.value : op.expected);
    if (!call.results[i].status.ok()) continue;
    ++call.unfinished;
    uint32_t before = i;
    if (ordered) before = std::exchange(last.try_emplace(op.key, i).first->second, i);
    if (before == i) {
      first.push_back(i);
    } else {
      call.next_on_key[before] = i;
    }
  }
  return first;
}

}  // namespace

Engine::Engine(const ClientOptions& options, Dialer& dialer) : options_(options), dialer_(dialer) {
  for (const std::string& address : options.nodes) entries_.push_back(&ConnectionTo(address));
  thread_ = std::thread([this] { Run(); });
}

Engine::~Engine() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
    for (auto& [address, connection] : connections_) connection.Abort();
    if (fetch_) fetch_->context.TryCancel();
  }
  thread_.join();
  connections_.clear();
  queue_.Shutdown();
  bool ok = false;
  for (void* tag = nullptr; queue_.Next(&tag, &ok);) {
  }
}

Connection& Engine::ConnectionTo(const std::string& address) {
  Connection::Owner& owner = *this;
  return connections_.try_emplace(address, owner, dialer_, queue_, address).first->second;
}

void Engine::Start(std::vector<Op> ops, std::function<void(std::vector<OpResult>)> done,
                   Duration timeout) {
  const Time now = MonotonicNow();
  auto call = std::make_unique<Call>(
      Call{.ops = std::move(ops), .deadline = now + timeout, .done = std::move(done)});
  call->results.resize(call->ops.size());
  const std::vector<uint32_t> first = ChainByKey(*call);

  std::unique_lock lock(mutex_);
  if (first.empty() || stopping_ || unfinished_ops_ > kMaxUnfinishedOps) {
    const absl::Status refusal = absl::UnavailableError(
        stopping_ ? "the client is closing" : "over a million operations are in flight already");
    lock.unlock();
    for (OpResult& result : call->results) result.status.Update(refusal);
    return call->done(std::move(call->results));
  }
  unfinished_ops_ += call->unfinished;
  earliest_deadline_ = std::min(earliest_deadline_, call->deadline);
  Call* const started = call.release();  // Finish takes it back.
  for (const uint32_t index : first) unrouted_.push_back({started, index});
  // The client's own thread sends once all of its callbacks have run, which makes larger batches.
  if (std::this_thread::get_id() != thread_.get_id()) Route(now);
}

void Engine::Finish(OpRef first, OpRef last) {
  Call& call = *last.call;
  const absl::Status& status = last.result().status;
  const bool unsure = !status.ok() && (absl::IsUnavailable(status) || absl::IsUnknown(status));
  size_t finished = 1;
  for (; first.index != last.index; first = first.next()) ++finished;
  for (uint32_t next = call.next_on_key[last.index]; next != 0; next = call.next_on_key[next]) {
    if (!unsure) {
      unrouted_.push_back({&call, next});
      break;
    }
    call.results[next].status =
        absl::UnavailableError("not applied, since an earlier operation on its key failed");
    ++finished;
  }
  unfinished_ops_ -= finished;
  call.unfinished -= finished;
  if (call.unfinished == 0) finished_.emplace_back(&call);
}

void Engine::Run() {
  while (true) {
    bool ok = false;
    Completion* completion = NextCompletion(queue_, kTick, ok);
    std::unique_lock lock(mutex_);
    if (completion != nullptr) (*completion)(ok);
    const Time now = MonotonicNow();
    if (stopping_ || now >= earliest_deadline_) Expire(now);
    RunCallbacks(lock);
    if (!stopping_) {
      Proceed(now);
    } else if (Stopped()) {
      return;
    }
  }
}

bool Engine::Stopped() {
  return unfinished_ops_ == 0 && !fetch_ &&
         absl::c_all_of(connections_, [](const auto& entry) { return entry.second.closed(); });
}

void Engine::RunCallbacks(std::unique_lock<std::mutex>& lock) {
  if (finished_.empty()) return;
  std::vector<std::unique_ptr<Call>> finished = std::exchange(finished_, {});
  lock.unlock();
  for (const std::unique_ptr<Call>& call : finished) call->done(std::move(call->results));
  finished.clear();
  lock.lock();
}

void Engine::Proceed(Time now) {
  Route(now);
  if (!options_.cache_ring || fetch_ || now < next_fetch_) return;
  if (doubtful_ || absl::c_any_of(connections_,
                                  [now](const auto& entry) { return entry.second.Stalled(now); })) {
    FetchRing(now);
  }
}

void Engine::Expire(Time now) {
  earliest_deadline_ = Time::max();
  for (auto& [address, connection] : connections_) {
    earliest_deadline_ = std::min(earliest_deadline_, connection.Expire(now));
  }
  for (const OpRef op : std::exchange(unrouted_, {})) {
    if (now < op.call->deadline && !stopping_) {
      earliest_deadline_ = std::min(earliest_deadline_, op.call->deadline);
      unrouted_.push_back(op);
      continue;
    }
    absl::Status& status = op.result().status;
    for (const Connection* entry : entries_) status.Update(entry->failure());
    status.Update(
        absl::UnavailableError("the node at " + entries_[0]->address() + " doesn't answer"));
    Finish(op, op);
  }
}

void Engine::OnTlsMismatch(const absl::Status& cause) {
  const auto mismatched = [this](Connection* entry) {
    return dialer_.Mismatched(entry->address());
  };
  if (!absl::c_all_of(entries_, mismatched)) return;
  for (const OpRef op : std::exchange(unrouted_, {})) {
    op.result().status = cause;
    Finish(op, op);
  }
}

Connection* Engine::AnyUsable(Time now) {
  Connection* stalled = nullptr;
  size_t opening = 0;
  for (Connection* entry : entries_) {
    if (entry->closed() && opening >= kEntriesTriedAtOnce) continue;
    if (!entry->Usable(now)) {
      opening += entry->closed() || !entry->failure().ok() ? 0 : 1;
    } else if (!entry->Stalled(now)) {
      return entry;
    } else if (stalled == nullptr) {
      stalled = entry;
    }
  }
  return stalled;
}

Connection* Engine::LeaderOf(const Op& op) {
  if (tokens_.empty()) return nullptr;
  const Id id = ring_->partitioner().IdOfKey(op.key);
  if (op.stale) {
    std::vector<Token> voters = ring_->WantedVoters(id);
    std::erase_if(voters, [this](const Token& voter) { return !ring_->IsUp(voter.node); });
    if (voters.empty()) return nullptr;
    return &ConnectionTo(
        ring_->members().at(voters[++stale_reads_ % voters.size()].node).node().address());
  }
  size_t index = 0;
  for (size_t count = tokens_.size(); count > 1; count -= count / 2) {
    index += tokens_[index + count / 2 - 1] < id ? count / 2 : 0;
  }
  return leaders_[tokens_[index] < id ? 0 : index];
}

void Engine::Route(Time now) {
  std::optional<Connection*> fallback;
  std::erase_if(unrouted_, [&](OpRef op) {
    Connection* connection = LeaderOf(op.op());
    if (connection == nullptr || !connection->Usable(now) || connection->Stalled(now - kPatience)) {
      if (!fallback) fallback = AnyUsable(now);
      connection = *fallback;
    }
    if (connection != nullptr) connection->Enqueue(op);
    return connection != nullptr;
  });
  for (auto& [address, connection] : connections_) connection.Flush();
}

// From a different node each time, in case one hangs or is cut off from the rest.
void Engine::FetchRing(Time now) {
  if (unfinished_ops_ == 0 && ring_) return;
  next_fetch_ = now + kFetchGap;
  Connection* source = entries_[fetches_++ % entries_.size()];
  if (!source->Usable(now) || source->Stalled(now)) source = AnyUsable(now);
  if (source == nullptr) {
    if (!ring_ && unfinished_ops_ > 0) next_fetch_ = now;
    return;
  }
  doubtful_ = false;
  fetch_ = std::make_unique<RingFetch>();
  fetch_->context.set_deadline(std::chrono::system_clock::now() + kFetchTimeout);
  fetch_->reader =
      v1::Admin::NewStub(source->channel())->AsyncGetRing(&fetch_->context, {}, &queue_);
  fetch_->reader->Finish(&fetch_->response, &fetch_->status, &on_ring_);
}

void Engine::OnRing() {
  const std::unique_ptr<RingFetch> fetch = std::move(fetch_);
  const v1::RingSettings& settings = fetch->response.settings();
  if (!fetch->status.ok() || !CheckSettings(settings).ok() ||
      (ring_ && ring_->settings().uid() != settings.uid())) {
    return Doubt();
  }
  const auto& members = fetch->response.members();
  ring_.emplace(settings, fetch->response.layout(),
                std::vector<v1::Member>(members.begin(), members.end()));

  const Time now = MonotonicNow();
  entries_.clear();
  tokens_.clear();
  for (auto& [address, connection] : connections_) connection.Expect(settings.uid(), NodeId::kNone);
  for (const auto& [id, member] : ring_->members()) {
    tokens_.insert(tokens_.end(), member.node().tokens().begin(), member.node().tokens().end());
    if (!ring_->IsUp(id)) continue;
    entries_.push_back(&ConnectionTo(member.node().address()));
    entries_.back()->Expect(settings.uid(), id);
  }
  for (const auto& [id, member] : ring_->members()) {
    const auto down = connections_.find(member.node().address());
    if (!ring_->IsUp(id) && down != connections_.end() && down->second.Stalled(now) &&
        !absl::c_linear_search(entries_, &down->second)) {
      down->second.Abort();
    }
  }
  for (const std::string& address : options_.nodes) {
    Connection* seed = &ConnectionTo(address);
    if (!absl::c_linear_search(entries_, seed)) entries_.push_back(seed);
  }
  absl::c_sort(tokens_);
  leaders_.clear();
  for (const Id token : tokens_) {
    const NodeId leader = ring_->WantedLeader(token);
    leaders_.push_back(leader == NodeId::kNone
                           ? nullptr
                           : &ConnectionTo(ring_->members().at(leader).node().address()));
  }
}

uint64_t Engine::ShareRing(Endpoints& endpoints) {
  const std::lock_guard lock(mutex_);
  if (!ring_) return 0;
  for (const Connection* entry : entries_) endpoints.AddSpare(entry->address());
  return ring_->settings().uid();
}

}  // namespace chord
