// The commands on all keys: of the whole ring or, for a cluster client, of this node's slots.
#include <xxhash.h>

#include <charconv>

#include "node/ring/limits.h"
#include "node/server/redis/command.h"
#include "node/server/redis/glob.h"

namespace chord::redis {
namespace {

constexpr uint32_t kLargestPage = 10000;
constexpr uint32_t kDefaultCount = 100;

using Done = std::function<void(std::string)>;

RingScan ScanOf(Call& call, RequestKind kind, uint32_t limit) {
  Service& service = call.service;
  const bool own = call.client.cluster_aware && service.cluster();
  return {.kind = kind,
          .arcs = own ? service.slots.OwnArcs(*service.member) : std::vector{Arc::UserKeys()},
          .limit = limit,
          .timeout = kDefaultTimeout};
}

void StartAt(const Position& from, RingScan& scan) {
  for (Arc& arc : scan.arcs) arc.begin = std::max(arc.begin, from);
}

// One SCAN or KEYS.
struct Listing {
  Service& service;
  const ClientState& client;
  Member& member;
  RingScan scan;
  Glob pattern;
  bool to_the_end = false;
  bool strings_wanted = true;
  Done done;
  std::string keys;  // Encoded.
  size_t count = 0;
};

void Answer(const Listing& listing, const std::optional<uint64_t>& cursor) {
  std::string out;
  Reply reply(out, false);
  if (cursor) {
    reply.Array(2);
    reply.Bulk(std::to_string(*cursor));
  }
  reply.Array(listing.count);
  reply.Encoded(listing.keys);
  listing.done(std::move(out));
}

void Fail(const Done& done, Outcome outcome) {
  std::string out;
  Reply(out, false).Failure(outcome);
  done(std::move(out));
}

// A cursor is only the head of a position, so a reply can't end between keys that share one.
bool EndsBetweenHeads(const Page& page) {
  const uint64_t head = Partitioner::HeadAt(page.end);
  return head != 0 &&
         (page.records.empty() ? page.end == Partitioner::StartOfHead(head)
                               : Partitioner::HeadAt(page.records.back().position()) != head);
}

// A key doesn't fit a cursor, so an ordered ring keeps it for a while, where any node finds it.
Position HandlePosition(uint64_t handle) { return SystemPosition("cursor/" + Hex(handle)); }

void AnswerWithHandle(const std::shared_ptr<Listing>& listing, const Position& end) {
  constexpr std::chrono::hours kHandleLife{1};
  const uint64_t handle = XXH3_64bits(end.data(), end.size()) >> 1 | 1;
  listing->member.Submit({.kind = RequestKind::kPut,
                          .subject = Record::Unstamped(HandlePosition(handle), end),
                          .ttl_ms = Millis(kHandleLife),
                          .deadline = listing->service.clock.now + kDefaultTimeout},
                         [listing, handle](const Result& result) {
                           result.outcome == Outcome::kOk
                               ? Answer(*listing, handle)
                               : Fail(listing->done, Outcome::kUnavailable);
                         });
}

void ListNextPage(const std::shared_ptr<Listing>& listing) {
  if (listing->client.gone || listing->service.listed_bytes > 2 * kMaxReplyBytes) {
    return Fail(listing->done, Outcome::kOverloaded);
  }
  listing->service.listed_bytes += listing->keys.size();
  listing->member.Scan(listing->scan, [listing](const Result& result) {
    listing->service.listed_bytes -= listing->keys.size();
    if (!result.page) return Fail(listing->done, result.outcome);
    const Page& page = *result.page;
    for (const Record& record : page.records) {
      const std::string_view key = listing->member.partitioner().KeyAt(record.position());
      if (!listing->strings_wanted || !listing->pattern.Matches(key)) continue;
      Reply(listing->keys, false).Bulk(key);
      ++listing->count;
    }
    if (listing->keys.size() > kMaxReplyBytes) return Fail(listing->done, Outcome::kTooMuchWork);
    if (page.end >= kLocalSpace) {
      return Answer(*listing, listing->to_the_end ? std::nullopt : std::optional<uint64_t>(0));
    }
    if (!listing->to_the_end && listing->member.partitioner().ordered())
      return AnswerWithHandle(listing, page.end);
    if (!listing->to_the_end && EndsBetweenHeads(page))
      return Answer(*listing, Partitioner::HeadAt(page.end));
    StartAt(page.end, listing->scan);
    ListNextPage(listing);
  });
}

void ListFrom(const std::shared_ptr<Listing>& listing, uint64_t cursor) {
  if (cursor == 0) return ListNextPage(listing);
  if (!listing->member.partitioner().ordered()) {
    StartAt(Partitioner::StartOfHead(cursor), listing->scan);
    return ListNextPage(listing);
  }
  listing->member.Submit(
      {.subject = Record::Absent(HandlePosition(cursor)),
       .deadline = listing->service.clock.now + kDefaultTimeout},
      [listing](const Result& result) {
        if (result.outcome == Outcome::kNotFound)
          return listing->done("-ERR invalid cursor; one is good for an hour\r\n");
        if (result.outcome != Outcome::kOk) return Fail(listing->done, result.outcome);
        StartAt(Position(result.record.value()), listing->scan);
        ListNextPage(listing);
      });
}

// Without a cursor, it lists all.
void List(Call& call, uint32_t limit, std::string_view pattern, std::optional<uint64_t> cursor,
          bool strings_wanted) {
  if (pattern.size() > Glob::kMaxBytes) {
    return call.reply.Error("ERR the pattern is too large: the limit is 4 KiB");
  }
  Member& member = *call.service.member;
  RingScan scan = ScanOf(call, RequestKind::kScanKeys, limit);
  for (Arc& arc : scan.arcs)
    arc = arc.Intersect(member.partitioner().ArcOf(Glob::PrefixOf(pattern)));
  call.task = [cursor, listing = std::make_shared<Listing>(
                           Listing{call.service, call.client, member, std::move(scan),
                                   Glob(pattern), !cursor, strings_wanted})](Done done) {
    listing->done = std::move(done);
    ListFrom(listing, cursor.value_or(0));
  };
}

void Scan(Call& call) {
  uint64_t cursor = 0;
  const std::string_view text = call.args[1];
  const auto [end, error] = std::from_chars(text.begin(), text.end(), cursor);
  if (error != std::errc() || end != text.end()) return call.reply.Error("ERR invalid cursor");
  std::string_view pattern = "*";
  int64_t count = kDefaultCount;
  bool strings_wanted = true;
  for (size_t i = 2; i < call.args.size(); i += 2) {
    if (i + 1 == call.args.size()) return call.reply.Error(kSyntaxError);
    if (call.Is(i, "match")) {
      pattern = call.args[i + 1];
    } else if (call.Is(i, "type")) {
      strings_wanted = call.Is(i + 1, "string");
    } else if (!call.Is(i, "count")) {
      return call.reply.Error(kSyntaxError);
    } else if (const std::optional<int64_t> number = ParseInteger(call.args[i + 1])) {
      count = *number;
      if (count < 1) return call.reply.Error(kSyntaxError);
    } else {
      return call.reply.Error(kNotAnInteger);
    }
  }
  List(call, std::min<int64_t>(count, kLargestPage), pattern, cursor, strings_wanted);
}

void Keys(Call& call) { List(call, kLargestPage, call.args[1], std::nullopt, true); }

void WalkAll(Call& call, RequestKind kind) {
  call.task = [&member = *call.service.member,
               scan = ScanOf(call, kind, kLargestPage / 4)](const Done& done) {
    member.Scan(scan, [done, clears = scan.kind == RequestKind::kClear](const Result& result) {
      if (!result.page) return Fail(done, clears ? Outcome::kUnknown : result.outcome);
      std::string out;
      clears ? Reply(out, false).Ok() : Reply(out, false).Integer(result.count);
      done(std::move(out));
    });
  };
}

void DbSize(Call& call) { WalkAll(call, RequestKind::kCount); }

void Flush(Call& call) {
  if (call.args.size() > 2 ||
      (call.args.size() == 2 && !call.Is(1, "sync") && !call.Is(1, "async"))) {
    return call.reply.Error(kSyntaxError);
  }
  WalkAll(call, RequestKind::kClear);
}

constexpr auto kKeyspaceCommands = std::to_array<Command>({
    {"scan", -2, Command::Kind::kReadAll, Scan},
    {"keys", 2, Command::Kind::kReadAll, Keys},
    {"dbsize", 1, Command::Kind::kReadAll, DbSize},
    {"flushdb", -1, Command::Kind::kWriteAll, Flush},
    {"flushall", -1, Command::Kind::kWriteAll, Flush},
});

}  // namespace

std::span<const Command> KeyspaceCommands() { return kKeyspaceCommands; }

}  // namespace chord::redis
