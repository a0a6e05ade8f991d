#include "node/core/rescue.h"

#include "fmt/core.h"

namespace chord {

absl::Status Rescue::Check(const v1::RecoverRequest& request) const {
  const uint64_t self = Raw(identity_.id());
  if (request.node_id() != self) {
    return absl::FailedPreconditionError(
        fmt::format("this is node {}, not {}", Hex(self), Hex(request.node_id())));
  }
  const bool sound = !absl::c_linear_search(request.lost_nodes(), self) &&
                     absl::c_all_of(request.revivals(), [&](const v1::ArcState& revival) {
                       return revival.begin() < revival.end() &&
                              Arc::WholeRing().Covers({revival.begin(), revival.end()}) &&
                              revival.term() < Stamp::kMaxTerm &&
                              absl::c_count(revival.voters(), self) == 1;
                     });
  return sound ? absl::OkStatus()
               : absl::InvalidArgumentError("the request is not one of `chord recover`");
}

void Rescue::Recover(const v1::RecoverRequest& request, Done done) {
  if (absl::Status status = Check(request); !status.ok()) return done(std::move(status));
  if (!request.lost_nodes().empty()) {
    charter_.Adopt(request.layout());
    removals_.Add(request.lost_nodes());
    charter_.Doubt();
  }
  for (const v1::ArcState& revival : request.revivals()) {
    View view{.stamp = Stamp(revival.term(), 1)};
    for (const uint64_t voter : revival.voters()) view.voters.push_back(NodeId{voter});
    replicator_.Revive({revival.begin(), revival.end()}, view, Stamp(revival.stamp()));
  }
  if (!request.revivals().empty()) {
    surroundings_.Warn(
        fmt::format("reviving {} arc(s) without their majority, as an operator asked",
                    request.revivals_size()));
  }

  Answer& answer = answers_.emplace_back(
      Answer{.after = surroundings_.store.written(), .done = std::move(done)});
  answer.response.set_node_id(Raw(identity_.id()));
  for (size_t i = 0; i < replicator_.fragments().size(); ++i) {
    const Fragment& fragment = replicator_.fragments()[i];
    v1::ArcState& state = *answer.response.add_arcs();
    state.set_begin(fragment.arc.begin);
    state.set_end(fragment.arc.end);
    state.set_term(fragment.term);
    state.set_stamp(fragment.view.stamp.raw());
    for (const NodeId voter : fragment.view.voters) state.add_voters(Raw(voter));
    for (const NodeId learner : fragment.view.learners) state.add_learners(Raw(learner));
  }
}

void Rescue::Advance() {
  while (!answers_.empty() && answers_.front().after <= surroundings_.store.durable()) {
    Answer answer = std::move(answers_.front());
    answers_.pop_front();
    answer.done(std::move(answer.response));
  }
}

}  // namespace chord
