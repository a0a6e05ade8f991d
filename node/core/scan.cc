#include "node/core/scan.h"

namespace chord {
namespace {

constexpr size_t kMostArcsAtOnce = 64;

// Asks for several arcs at once while they turn out to be small, so that a sparse ring doesn't
// cost a round trip for each token.
class Walk : public std::enable_shared_from_this<Walk> {
 public:
  Walk(Dispatcher& dispatcher, const RingView& ring, const Clock& clock, RingScan scan,
       Dispatcher::Callback done)
      : dispatcher_(dispatcher),
        ring_(ring),
        clock_(clock),
        kind_(scan.kind),
        limit_(scan.limit),
        timeout_(scan.timeout),
        deadline_(clock.now + scan.timeout),
        left_(scan.arcs.begin(), scan.arcs.end()),
        builder_({scan.limit, kScanPageBytes}, Position(kLocalSpace)),
        done_(std::move(done)) {
    std::erase_if(left_, [](const Arc& arc) { return arc.empty(); });
  }

  void Next() {
    if (left_.empty()) return Finish(Position(kLocalSpace));
    if (builder_.full()) return Finish(left_.front().begin);
    if (!gathers()) deadline_ = clock_.now + timeout_;
    while (!left_.empty() && asked_.size() < (gathers() ? at_once_ : kMostArcsAtOnce)) {
      Arc& arc = left_.front();
      Position end = std::min(arc.end, ring_.PlacementAt(arc.begin).end);
      asked_.push_back({.arc = {std::exchange(arc.begin, end), end}});
      if (arc.empty()) left_.pop_front();
    }
    const size_t count = unanswered_ = asked_.size();
    for (size_t i = 0; i < count; ++i) {
      dispatcher_.Submit({.kind = kind_,
                          .limit = static_cast<uint32_t>(limit_ - builder_.page().records.size()),
                          .subject = Record::Unstamped(asked_[i].arc.begin, asked_[i].arc.end),
                          .deadline = deadline_},
                         [self = shared_from_this(), i](Result result) {
                           self->asked_[i].result = std::move(result);
                           if (--self->unanswered_ == 0)
                             self->gathers() ? self->Gather() : self->Tally();
                         });
    }
  }

 private:
  struct Piece {
    Arc arc;
    Result result;
  };

  bool gathers() const { return kind_ <= RequestKind::kScanKeys; }

  void Finish(Position end) {
    builder_.page().end = std::move(end);
    done_({.page = std::make_unique<Page>(std::move(builder_.page())), .count = count_});
  }

  void Gather() {
    std::vector<Piece> pieces = std::exchange(asked_, {});
    auto piece = pieces.begin();
    for (; piece != pieces.end(); ++piece) {
      Page* page = piece->result.page.get();
      if (page == nullptr) {
        return got_somewhere_ ? Finish(piece->arc.begin) : done_(std::move(piece->result));
      }
      got_somewhere_ = true;
      for (Record& record : page->records) {
        if (!builder_.Add(std::move(record))) return Finish(builder_.page().end);
      }
      piece->arc.begin = std::move(page->end);
      if (!piece->arc.empty()) break;
    }
    at_once_ = piece == pieces.end() ? std::min(2 * at_once_, kMostArcsAtOnce) : 1;
    for (auto back = pieces.end(); back != piece;) left_.push_front((--back)->arc);
    Next();
  }

  void Tally() {
    for (Piece& piece : std::exchange(asked_, {})) {
      if (!piece.result.page) return done_(std::move(piece.result));
      count_ += piece.result.count;
      piece.arc.begin = std::move(piece.result.page->end);
      if (!piece.arc.empty()) left_.push_back(std::move(piece.arc));
    }
    Next();
  }

  Dispatcher& dispatcher_;
  const RingView& ring_;
  const Clock& clock_;
  const RequestKind kind_;
  const uint32_t limit_;
  const Duration timeout_;
  Time deadline_;
  std::deque<Arc> left_;
  std::vector<Piece> asked_;
  size_t unanswered_ = 0;
  size_t at_once_ = 1;
  bool got_somewhere_ = false;
  PageBuilder builder_;
  uint64_t count_ = 0;
  Dispatcher::Callback done_;
};

}  // namespace

void ScanRing(Dispatcher& dispatcher, const RingView& ring, const Clock& clock, RingScan scan,
              Dispatcher::Callback done) {
  std::make_shared<Walk>(dispatcher, ring, clock, std::move(scan), std::move(done))->Next();
}

}  // namespace chord
