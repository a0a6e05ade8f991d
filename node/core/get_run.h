#pragma once

#include <array>
#include <functional>
#include <string>
#include <vector>

#include "node/core/member.h"

namespace chord {

// Gets of keys that this node leads, which arrived together. They wait together for one
// confirmation, which spares each the bookkeeping of a request.
class GetRun {
 public:
  // Returns false, and leaves the key out, if it takes a request.
  bool Add(Member& member, std::string_view key) {
    thread_local Position position;
    member.partitioner().Locate(key, position);
    if (!member.dispatcher().Foresee(position)) return false;
    ends_.push_back(positions_.append(position).size());
    return true;
  }

  void Reserve(size_t keys, size_t key_bytes) {
    ends_.reserve(keys);
    positions_.reserve(key_bytes + keys * (kUserSpace.size() + sizeof(uint64_t)));
  }

  bool empty() const { return ends_.empty(); }
  size_t size() const { return ends_.size(); }
  size_t bytes() const { return positions_.size(); }
  PositionView operator[](size_t index) const {
    const size_t begin = index == 0 ? 0 : ends_[index - 1];
    return {positions_.data() + begin, ends_[index] - begin};
  }

  // Must be called in the turn of the Adds, and the run must then stay until `done` runs. Before
  // that, `visit(index, record)` is called for each key in order. The record may be one that isn't
  // live. If it is null, the key takes a request after all. `visit` returns false if it does, for
  // this or any other reason.
  template <typename Visit>
  void Start(Member& member, Visit visit, std::function<void()> done) {
    member.dispatcher().AfterChecks([this, &member, visit = std::move(visit),
                                     done = std::move(done),
                                     began = member.dispatcher().now()](Round round) mutable {
      size_t found = 0;
      size_t missing = 0;
      std::array<PositionView, kPrefetched> some;
      for (size_t first = 0; first < size(); first += some.size()) {
        const size_t count = std::min(some.size(), size() - first);
        for (size_t i = 0; i < count; ++i) some[i] = (*this)[first + i];
        member.Prefetch(std::span(some).first(count));
        for (size_t i = 0; i < count; ++i) {
          Record record = member.dispatcher().Read(some[i], round);
          size_t& tally = record && record.live() ? found : missing;
          if (visit(first + i, std::move(record))) ++tally;
        }
      }
      member.dispatcher().CountReads(began, found, missing);
      done();
    });
  }

 private:
  static constexpr size_t kPrefetched = 64;

  std::string positions_;
  std::vector<size_t> ends_;
};

}  // namespace chord
