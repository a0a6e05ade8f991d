#include "node/replication/replica.h"

#include <xxhash.h>

namespace chord {

size_t BucketOf(PositionView position, size_t buckets) {
  return XXH3_64bits(position.data(), position.size()) % buckets;
}

std::vector<uint64_t> BucketDigests(const Page& page, size_t buckets) {
  std::vector<uint64_t> digests(buckets);
  for (const Record& record : page.records) {
    digests[BucketOf(record.position(), buckets)] += record.Digest();
  }
  return digests;
}

bool Replica::Follows(const Fragment& fragment, Term term) const {
  return fragment.term == term && fragment.view.stamp.term() == term &&
         fragment.view.Names(context_.self);
}

bool Replica::Follows(const Arc& arc, Term term) const {
  return absl::c_all_of(context_.fragments.Pieces(arc), [&](const Arc& piece) {
    return Follows(context_.fragments.At(piece.begin), term);
  });
}

void Replica::OnAppend(NodeId from, const peer::Append& append) {
  const auto records = Record::Split(append.records());
  if (!records || std::ssize(*records) != append.terms_size()) return;

  peer::Ack& ack = *context_.outbox.OnceDurable(from).add_acks();
  ack.set_round(append.round());
  for (int i = 0; i < append.claims_size(); ++i) OnClaim(from, append.claims(i), i, ack);

  ack.set_standing(context_.standing);
  std::vector<PositionView> positions;
  positions.reserve(records->size());
  for (const std::string_view record : *records)
    positions.push_back(Record::PositionIn(record.data()));
  context_.store.Prefetch(positions);
  // Made one by one, each takes the memory of the record that the last one replaced.
  for (int i = 0; i < append.terms_size(); ++i) {
    if (positions[i] < kLocalSpace &&
        Follows(context_.fragments.At(positions[i]), append.terms(i))) {
      context_.Put(Record::Copy((*records)[i]));
    } else {
      ack.add_refused_records(i);
    }
  }
}

void Replica::OnClaim(NodeId from, const peer::Claim& claim, uint32_t index, peer::Ack& ack) {
  const Stamp stamp(claim.stamp());
  const auto agrees = [&](const Fragment& fragment) {
    return fragment.term == stamp.term() && fragment.view.stamp == stamp &&
           fragment.follower() != nullptr && fragment.follower()->leader == from;
  };
  const Fragment& first = context_.fragments.At(claim.arc().begin());
  if (claim.arc().end() <= first.arc.end && agrees(first)) return;

  for (const Arc& piece : context_.fragments.Pieces(Decode(claim.arc()))) {
    Fragment* fragment = &context_.fragments.At(piece.begin);
    if (!agrees(*fragment) && fragment->term <= stamp.term()) {
      fragment = &context_.Carve(piece);
      context_.Follow(*fragment, stamp.term(), from);
      if (claim.has_view() && fragment->view.stamp != stamp) {
        fragment->view = Decode(claim.view());
        context_.Save(*fragment);
      }
    }
    if (agrees(*fragment)) continue;
    peer::Ack::Refusal& refusal = *ack.add_refusals();
    refusal.set_claim(index);
    Encode(piece, refusal.mutable_arc());
    refusal.set_term(fragment->term);
  }
}

void Replica::OnCheck(NodeId from, Round round) {
  peer::Checked& checked = *context_.outbox.To(from).mutable_checked();
  checked.set_round(round);
  checked.set_standing(context_.standing);
}

void Replica::OnFetch(NodeId from, const peer::Fetch& fetch) {
  const auto answer = [this, from, term = fetch.term()](const Record& record) {
    if (!Follows(context_.fragments.At(record.position()), term)) return;
    peer::Fetched& fetched =
        *context_.outbox.OnceDurable(from, record.encoded().size()).add_fetched();
    fetched.set_record(record.encoded().data(), record.encoded().size());
    fetched.set_term(term);
  };
  if (const Record record = context_.store.Peek(fetch.position())) return answer(record);
  context_.store.Load(fetch.position(), answer);
}

void Replica::OnCompare(NodeId from, const peer::Compare& compare) {
  const Arc arc = Decode(compare.arc()).Intersect(Arc::WholeRing());
  if (compare.buckets().empty()) {
    context_.store.Summarize(arc, [this, from, compare](const Summary& summary) {
      if (peer::Comparison* reply = StartComparison(from, compare, summary.end, 0)) {
        reply->set_digest(summary.digest);
      }
    });
    return;
  }
  const PageLimits& limits = context_.options.sync_page;
  context_.store.Scan(
      arc, {2 * limits.records, 2 * limits.bytes},
      [this, from, compare](const Page& page) { ComparePage(from, compare, page); });
}

peer::Comparison* Replica::StartComparison(NodeId from, const peer::Compare& compare,
                                           const Position& end, size_t bytes) {
  peer::Comparison& reply = *context_.outbox.OnceDurable(from, bytes).add_comparisons();
  const Arc arc{compare.arc().begin(), end};
  reply.set_step(compare.step());
  Encode(arc, reply.mutable_arc());
  reply.set_refused(!Follows(arc, compare.term()));
  return reply.refused() ? nullptr : &reply;
}

void Replica::ComparePage(NodeId from, const peer::Compare& compare, const Page& page) {
  peer::Comparison* reply =
      StartComparison(from, compare, page.end, context_.options.sync_page.bytes);
  if (reply == nullptr) return;

  // If this page is shorter than the leader's, their digests cover different things.
  const bool comparable = page.end == compare.arc().end();
  const std::vector<uint64_t> digests = BucketDigests(page, compare.buckets_size());
  const auto differs = [&](size_t bucket) {
    return !comparable || digests[bucket] != compare.buckets(static_cast<int>(bucket));
  };
  for (size_t bucket = 0; bucket < digests.size(); ++bucket) {
    if (differs(bucket)) reply->add_differing_buckets(bucket);
  }
  if (reply->differing_buckets().empty()) return;
  for (const Record& record : page.records) {
    if (!differs(BucketOf(record.position(), digests.size()))) continue;
    reply->add_positions(record.position().data(), record.position().size());
    reply->add_stamps(record.stamp().raw());
  }
}

// That a view was on a quorum stays true in later terms, so the sender's term doesn't matter.
void Replica::OnDrop(NodeId from, const peer::Drop& drop) {
  const View view = Decode(drop.view());
  if (view.Names(context_.self)) return;
  for (const Arc& piece : context_.fragments.Pieces(Decode(drop.arc()))) {
    const View& own = context_.fragments.At(piece.begin).view;
    if (!own.Names(context_.self) || view.stamp < own.stamp) continue;
    Fragment& fragment = context_.Carve(piece);
    context_.Follow(fragment, view.stamp.term(), NodeId::kNone).rumour = from;
    context_.Count(Event::kArcDropped);
    fragment.view = view;
    context_.Save(fragment);
  }
}

}  // namespace chord
