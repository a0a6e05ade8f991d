#include "node/replication/feed.h"

#include <algorithm>

#include "node/replication/release.h"

namespace chord {
namespace {

using std::chrono::milliseconds;

constexpr milliseconds kSlowAck{100};
// A peer that is this late is pinged, which starts the clock on taking it for down.
constexpr milliseconds kLateAck{30};
constexpr size_t kMissedKeyOverhead = 48;
constexpr size_t kFewWaiters = 2;
constexpr size_t kPrefetchedAtOnce = 256;
constexpr size_t kMostLoads = 256;

// With the tree's links, which lie just before it.
void Prefetch(const InFlight* key) {
  constexpr ptrdiff_t kLine = 64;
  for (ptrdiff_t at = -kLine / 2; key != nullptr && at < ptrdiff_t{sizeof(InFlight)}; at += kLine)
    __builtin_prefetch(reinterpret_cast<const char*>(key) + at);
}

}  // namespace

Feed::Channel& Feed::ChannelTo(NodeId node) {
  const auto [channel, is_new] = channels_.try_emplace(node);
  if (is_new) channel->second.up = context_.IsUp(node);
  return channel->second;
}

bool Feed::HasRoom(NodeId node) {
  const Channel& channel = ChannelTo(node);
  return channel.up && channel.unacknowledged_bytes < context_.options.window_bytes;
}

void Feed::Publish(Fragment& fragment, const Record& record, const InFlight* key) {
  Leader& leader = *fragment.leader();
  context_.Put(record);
  if (leader.step && leader.step->page && leader.step->arc.Contains(record.position())) {
    leader.step->written.emplace(record.position());
  }
  for (Progress& member : leader.members) Send(fragment, member, record, key);
}

void Feed::Repair(Fragment& fragment, Progress& member, const Record& record) {
  context_.Count(record.kind() == Record::Kind::kAbsent ? Event::kExtraRecordErased
                                                        : Event::kRecordRepaired);
  member.repaired = context_.round;
  Send(fragment, member, record, nullptr);
}

void Feed::Send(Fragment& fragment, Progress& member, const Record& record, const InFlight* key) {
  if (member.node != context_.self && !HasRoom(member.node)) {
    return Miss(fragment, member, record.position());
  }
  Channel& channel = ChannelTo(member.node);
  channel.open.records.push_back({record, fragment.term, key});
  channel.open.bytes += record.encoded().size();
  channel.unacknowledged_bytes += record.encoded().size();
}

void Feed::Miss(Fragment& fragment, Progress& member, PositionView position) {
  if (member.untracked) return;
  if (member.missed.empty()) {
    member.missed_bytes = 0;
    context_.Touch(fragment);
  }
  if (!member.missed.emplace(position).second) return;
  member.missed_bytes += position.size() + kMissedKeyOverhead;
  if (member.missed_bytes > context_.options.missed_bytes / context_.fragments.size()) {
    context_.Count(Event::kMissedOverflow);
    member.untracked = true;
    member.missed.clear();
    if (std::optional<SyncStep>& step = fragment.leader()->step) step->replies.erase(member.node);
    context_.Touch(fragment);
  }
}

void Feed::CatchUp(Fragment& fragment) {
  Leader& leader = *fragment.leader();
  for (Progress& member : leader.members) {
    if (member.view == Stamp() || !HasRoom(member.node)) continue;
    if (std::exchange(member.untracked, false)) {
      member.equal_to = fragment.arc.begin;
      member.summarized = false;
      member.missed_bytes = 0;
      // A sync would pass over a record that arrived, although its acknowledgement didn't.
      for (const auto& [key, state] : leader.in_flight) {
        if (state.AckOf(member.node) < state.latest) member.missed.emplace(key.position());
      }
    }
    if (member.loading.expired()) Resend(fragment, member);
  }
  context_.WantClaims(fragment);
}

void Feed::Resend(Fragment& fragment, Progress& member) {
  Ticket loading;
  for (auto it = member.missed.begin(); it != member.missed.end() && HasRoom(member.node);) {
    if (const Record record = context_.store.Peek(*it)) {
      it = member.missed.erase(it);
      Repair(fragment, member, record);
      continue;
    }
    const Ticket slot = loads_.Take(fragment);
    if (!slot) return;
    if (!loading) member.loading = loading = NewTicket();
    context_.store.Load(*it++, [this, slot, loading, node = member.node, term = fragment.term](
                                   const Record& record) { OnLoaded(node, term, record); });
  }
}

void Feed::OnLoaded(NodeId node, Term term, const Record& record) {
  loaded_bytes_ = std::max(record.encoded().size(), loaded_bytes_ - loaded_bytes_ / 64);
  loads_.set_count(
      std::clamp<size_t>(context_.options.window_bytes / loaded_bytes_, 1, kMostLoads));
  Fragment* fragment = context_.Led(record.position(), term);
  Progress* member = fragment != nullptr ? fragment->leader()->Find(node) : nullptr;
  if (member == nullptr) return;
  if (HasRoom(node) && member->missed.erase(record.position()) != 0)
    Repair(*fragment, *member, record);
  context_.Touch(*fragment);
}

// Just enough voters for a quorum: those with the least to answer, and otherwise the same ones for
// every fragment, so that few peers get a message. If they are slow, a tick asks the rest.
NodeList Feed::Confirmers(const Fragment& fragment) {
  absl::InlinedVector<std::pair<size_t, NodeId>, 4> voters;
  for (const NodeId voter : fragment.view.voters) {
    const Channel& channel = ChannelTo(voter);
    if (voter != context_.self && channel.up) voters.emplace_back(channel.sent.size(), voter);
  }
  absl::c_sort(voters);
  NodeList chosen;
  for (size_t i = 0; i < std::min(voters.size(), fragment.view.voters.size() / 2); ++i) {
    chosen.push_back(voters[i].second);
  }
  return chosen;
}

void Feed::AddClaims(Fragment& fragment) {
  Leader& leader = *fragment.leader();
  const NodeList confirmers =
      leader.read_round == context_.round ? Confirmers(fragment) : NodeList();
  for (Progress& member : leader.members) {
    Round needed = std::max(leader.poll_round, member.joined);
    if (fragment.SentAll(member)) needed = std::max(needed, member.repaired);
    if (Contains(confirmers, member.node)) needed = context_.round;
    if (member.asked >= needed && member.announced == fragment.view.stamp) continue;
    Channel& channel = ChannelTo(member.node);
    if (!channel.up) continue;

    member.asked = context_.round;
    member.announced = fragment.view.stamp;
    channel.open.claims.push_back({fragment.arc, fragment.view.stamp});
    peer::Claim& claim = *channel.append.add_claims();
    Encode(fragment.arc, claim.mutable_arc());
    claim.set_stamp(fragment.view.stamp.raw());
    if (member.view != fragment.view.stamp) Encode(fragment.view, claim.mutable_view());
  }
}

void Feed::Flush() {
  for (const Position& position : std::exchange(context_.claims_due, {})) {
    Fragment& fragment = context_.fragments.At(position);
    fragment.claims_due = false;
    if (fragment.leader() == nullptr) continue;
    AddClaims(fragment);
    if (fragment.view.voters.size() == 1) ReleaseReads(context_, fragment);
  }
  for (auto& [node, channel] : channels_) {
    if (std::exchange(channel.nudge, false) || !channel.open.claims.empty() ||
        !channel.open.records.empty()) {
      Close(node, channel);
    }
  }
  ++context_.round;
}

void Feed::Close(NodeId node, Channel& channel) {
  Batch& batch = channel.sent.emplace_back(std::exchange(channel.open, {}));
  batch.round = context_.round;
  batch.sent_at = context_.now();
  if (node == context_.self) {
    channel.append.Clear();
    context_.outbox.OnceDurable(node).add_acks()->set_round(batch.round);
    return;
  }
  peer::Append& append = *context_.outbox.To(node).mutable_append();
  append.Swap(&channel.append);
  append.set_round(batch.round);
  std::string& records = *append.mutable_records();
  records.reserve(batch.bytes);
  for (const auto& [record, term, key] : batch.records) {
    records.append(record.encoded());
    append.add_terms(term);
  }
}

template <typename Visit>
void Feed::ForEachClaimed(NodeId node, Round round, const SentClaim& claim, Visit visit) {
  for (Fragment* fragment = &context_.fragments.At(claim.arc.begin);;
       fragment = context_.fragments.Next(*fragment)) {
    if (fragment->term == claim.stamp.term() && fragment->leader() != nullptr) {
      Progress* member = fragment->leader()->Find(node);
      if (member != nullptr && round >= member->joined) visit(*fragment, *member);
    }
    if (fragment->arc.end >= claim.arc.end) return;
  }
}

void Feed::OnAck(NodeId from, const peer::Ack& ack) {
  Channel& channel = ChannelTo(from);
  while (!channel.sent.empty() && channel.sent.front().round <= ack.round()) {
    const Batch batch = std::move(channel.sent.front());
    channel.sent.pop_front();
    channel.unacknowledged_bytes -= batch.bytes;
    // An acknowledgement covers only its own message.
    if (batch.round != ack.round()) {
      context_.Count(Event::kAppendLost);
      Lose(from, batch);
      continue;
    }
    for (const peer::Ack::Refusal& refusal : ack.refusals()) OnRefusal(from, batch, refusal);
    AcknowledgeRecords(from, batch, ack);
    for (size_t i = 0; i < batch.claims.size(); ++i) {
      const SentClaim& claim = batch.claims[i];
      ForEachClaimed(from, batch.round, claim, [&](Fragment& fragment, Progress& member) {
        const bool refused = absl::c_any_of(ack.refusals(), [&](const peer::Ack::Refusal& refusal) {
          return refusal.claim() == i && fragment.arc.Overlaps(Decode(refusal.arc()));
        });
        if (refused || !claim.arc.Covers(fragment.arc)) return;
        member.view = std::max(member.view, claim.stamp);
        member.confirmed = batch.round;
        member.standing = ack.standing();
        ReleaseReads(context_, fragment);
        if (!fragment.leader()->calm) context_.Touch(fragment);
      });
    }
  }
}

void Feed::AcknowledgeRecords(NodeId from, const Batch& batch, const peer::Ack& ack) {
  // A hot key's many records are released together, or each would shift all its waiters.
  std::vector<std::pair<Fragment*, InFlightKey>> crowded;
  auto refused = ack.refused_records().begin();
  for (size_t i = 0; i < batch.records.size(); ++i) {
    // Many at once, since finding one key's entry passes those of its neighbours.
    for (size_t j = i;
         i % kPrefetchedAtOnce == 0 && j < std::min(i + kPrefetchedAtOnce, batch.records.size());
         ++j) {
      batch.records[j].record.Prefetch(1);
      Prefetch(batch.records[j].key);
    }
    const Record& record = batch.records[i].record;
    const bool stored = refused == ack.refused_records().end() || *refused != i;
    if (!stored) ++refused;
    Fragment* fragment = context_.Led(record.position(), batch.records[i].term);
    if (fragment == nullptr) continue;
    Leader& leader = *fragment->leader();
    Progress* member = leader.Find(from);
    if (member == nullptr || batch.round < member->joined) continue;
    if (!stored) {
      // It lacks the view or has a higher term. The answer to a claim will tell which.
      member->view = member->announced = Stamp();
      Miss(*fragment, *member, record.position());
      context_.Touch(*fragment);
      continue;
    }
    if (!leader.calm) context_.Touch(*fragment);
    const auto key = leader.in_flight.find(record);
    if (key == leader.in_flight.end()) continue;
    key->second.SetAck(from, record.stamp());
    if (key->second.waiters.size() <= kFewWaiters && !key->second.release_due) {
      ReleaseKey(context_, *fragment, key);
    } else if (!std::exchange(key->second.release_due, true)) {
      crowded.emplace_back(fragment, key);
    }
    if (!leader.scans.empty()) context_.Touch(*fragment);
  }
  for (const auto& [fragment, key] : crowded) {
    key->second.release_due = false;
    ReleaseKey(context_, *fragment, key);
  }
}

void Feed::OnRefusal(NodeId from, const Batch& batch, const peer::Ack::Refusal& refusal) {
  if (refusal.claim() >= batch.claims.size()) return;
  const Term term = batch.claims[refusal.claim()].stamp.term();
  for (const Arc& piece : context_.fragments.Pieces(Decode(refusal.arc()))) {
    Fragment* fragment = context_.Led(piece.begin, term);
    Progress* member = fragment != nullptr ? fragment->leader()->Find(from) : nullptr;
    if (member == nullptr) continue;
    if (refusal.term() <= term) {
      member->view = member->announced = Stamp();
      context_.Touch(*fragment);
    } else if (fragment->view.HasVoter(from) || !fragment->leader()->quorum_up) {
      context_.Follow(context_.Carve(piece), refusal.term(), NodeId::kNone).campaign_at =
          context_.now() + context_.options.election_timeout;
    } else {
      // With a quorum at hand, a learner's term is probably left over. Rise above it in peace.
      context_.Carve(piece).leader()->hand_over = {
          context_.self, refusal.term() + 1, context_.now() + context_.options.election_timeout};
    }
  }
}

void Feed::Lose(NodeId node, const Batch& batch) {
  for (const SentClaim& claim : batch.claims) {
    ForEachClaimed(node, batch.round, claim, [&](Fragment& fragment, Progress& member) {
      member.announced = Stamp();
      context_.Touch(fragment);
    });
  }
  for (const auto& [record, term, key] : batch.records) {
    Fragment* fragment = context_.Led(record.position(), term);
    Progress* member = fragment != nullptr ? fragment->leader()->Find(node) : nullptr;
    if (member != nullptr) Miss(*fragment, *member, record.position());
  }
}

void Feed::OnPeerLost(NodeId node) {
  const auto lost = channels_.extract(node);
  if (!lost) return;
  for (const Batch& batch : lost.mapped().sent) Lose(node, batch);
  Lose(node, lost.mapped().open);
}

void Feed::OnRingChanged() {
  for (auto& [node, channel] : channels_) channel.up = context_.IsUp(node);
}

void Feed::Tick() {
  for (auto& [node, channel] : channels_) {
    if (node == context_.self || channel.sent.empty()) continue;
    if (context_.now() - channel.sent.front().sent_at > kLateAck) context_.ring.Expect(node);
    // If the last Append was lost, only the answer to a later one can show it.
    if (context_.now() - channel.sent.back().sent_at > kSlowAck) channel.nudge = true;
  }
}

bool Feed::idle() const {
  return absl::c_all_of(channels_, [](const auto& entry) { return entry.second.sent.empty(); });
}

}  // namespace chord
