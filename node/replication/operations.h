#pragma once

#include "node/replication/context.h"
#include "node/replication/feed.h"

namespace chord {

// What a leader does with requests: write, settle and read.
class Operations {
 public:
  Operations(Context& context, Feed& feed) : context_(context), feed_(feed) {}

  // The result appears among the context's answers, by the request's deadline.
  void Submit(Request request) { Execute(std::move(request), Record()); }

  // Deletes a settled key on no client's behalf, and returns the tombstone.
  Record Erase(Fragment& fragment, PositionView position);
  // Whether a write could be begun now.
  bool HasRoom(const Fragment& fragment);

  // Lets held requests go on, and ends those that are out of time.
  void Review(Fragment& fragment);
  void EndLateRequests(Fragment& fragment);
  static bool HasRequests(const Fragment& fragment);

  // Whether the leader may trust its own copy of the key.
  static bool IsSettled(const Fragment& fragment, const Record& own);
  // Starts reading the key from a quorum, unless that is under way.
  Settling& Settle(Fragment& fragment, const Record& own);
  // The sync has settled these keys, so copies that are still to come must not change them.
  void EndSettlingBelow(Fragment& fragment, const Position& end);
  void OnFetched(NodeId from, const peer::Fetched& fetched);

 private:
  bool MustWait(Fragment& fragment, const Request& request);
  // `current` is the key's record, if the caller has it.
  void Execute(Request request, Record current);
  void ReadStale(Request request, Record current);
  void Decide(Fragment& fragment, Request request, Record current);
  void Update(Fragment& fragment, Request request, Record current);
  void Watch(Fragment& fragment, Request request, Record current);

  void Write(Fragment& fragment, Request request, Result result);
  InFlight& Replicate(Fragment& fragment, const Record& record);
  void Read(Fragment& fragment, Request request, Result result);
  void Scan(Fragment& fragment, const Request& request);
  Round AskToConfirm(Fragment& fragment);

  void AskForCopies(Fragment& fragment, Settling& settling);
  void FinishSettling(Fragment& fragment, PositionView position);
  void EndSettling(Fragment& fragment, PositionView position);

  Context& context_;
  Feed& feed_;
};

}  // namespace chord
