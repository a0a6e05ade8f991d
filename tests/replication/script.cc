#include "tests/replication/script.h"

namespace chord {
namespace {

NodeId IdOf(char node) { return static_cast<NodeId>(node); }
Position Key() { return Position(kUserSpace) + "key"; }

}  // namespace

struct Script::Actor final : RingView {
  Actor(char name, size_t replicas, const Clock& clock, Random& random)
      : goal{.leader = IdOf(name)},
        store(
            disk, behaviour, random,
            [this](Duration, std::function<void()> work) { disk_work.push_back(std::move(work)); },
            {}),
        replicator(IdOf(name), 1, replicas, {}, clock, random, store, *this) {}

  Placement PlacementAt(PositionView) const override { return {goal, Position(kLocalSpace)}; }
  Peer Describe(NodeId) const override { return {.known = true}; }
  RingTime WallTime() const override { return {}; }
  HandoverLimits Handover() const override { return {}; }
  Health HealthOf(NodeId node) override {
    return Contains(down, node) ? Health::kDown : Health::kUp;
  }
  void Expect(NodeId) override {}
  void Introduce(NodeId, NodeId) override {}
  void FindDistantOwner(PositionView, std::function<void(NodeId)>) override {}

  Goal goal;
  NodeList down;
  sim::Disk disk;
  sim::DiskBehaviour behaviour;
  std::vector<std::function<void()>> disk_work;
  sim::SimStore store;
  Replicator replicator;
  std::map<uint64_t, Result> results;
};

Script::Script(const std::string& voters, size_t replicas) : connected_(voters) {
  for (const char node : voters)
    actors_[node] = std::make_unique<Actor>(node, replicas, clock_, random_);
  actors_['a']->replicator.FoundRing();
  for (const char node : voters) Want(node, voters);
  CHORD_CHECK(Leads('a') && Voters('a') == voters);
}

Script::~Script() = default;

void Script::Release() {
  delayed_pair_.clear();
  in_transit_.swap(delayed_);
  Run();
}

void Script::Lose(const std::string& nodes) {
  connected_.clear();
  for (const auto& [name, actor] : actors_) {
    if (!nodes.contains(name)) connected_ += name;
    for (const char node : nodes) actor->down.push_back(IdOf(node));
    actor->replicator.OnRingChanged();
  }
  Run();
}

void Script::Regain(char node) {
  connected_ += node;
  for (const auto& [name, actor] : actors_) {
    actor->down.erase(absl::c_find(actor->down, IdOf(node)));
    actor->replicator.OnPeerUp(IdOf(node));
  }
  Run();
}

void Script::Wait(Duration time) {
  waiting_ = true;
  for (const Time end = clock_.now + time; clock_.now < end; Run()) {
    Pass(std::chrono::milliseconds(10));
    for (const char node : connected_) actors_[node]->replicator.Tick();
  }
  waiting_ = false;
}

void Script::Want(char node, const std::string& voters) {
  Actor& actor = *actors_[node];
  actor.goal.voters.clear();
  for (const char voter : voters) actor.goal.voters.push_back(IdOf(voter));
  actor.replicator.OnRingChanged();
  Run();
}

void Script::Campaign(const std::string& nodes) {
  for (const char node : nodes) {
    peer::Replication message;
    Encode(Arc::WholeRing(), message.add_hand_overs()->mutable_arc());
    message.mutable_hand_overs(0)->set_term(FragmentOf(node).term);
    actors_[node]->replicator.Receive(IdOf(node), message);
  }
  Run();
}

void Script::PromisePart(char node, Term term) {
  peer::Replication message;
  Encode(Arc{Position(Key()), Arc::WholeRing().end}, message.add_vote_requests()->mutable_arc());
  message.mutable_vote_requests(0)->set_term(term);
  actors_[node]->replicator.Receive(IdOf('z'), message);
  Run();
}

bool Script::Elect(char node) {
  for (int tries = 0; tries < 3; ++tries) {
    Campaign({node});
    if (Leads(node)) return true;
  }
  return false;
}

std::string Script::Put(char node, const std::string& value) {
  return Submit(node, {.kind = RequestKind::kPut, .subject = Record::Unstamped(Key(), value)});
}

std::string Script::Get(char node) { return Submit(node, {.subject = Record::Absent(Key())}); }

std::string Script::QuickGet(char node) {
  Replicator& replicator = actors_[node]->replicator;
  const Round round = replicator.round();
  replicator.Foresee(Key());
  Run();
  const Record record = replicator.Read(Key(), round);
  return record ? std::string(record.value()) : "needs a request";
}

std::string Script::Submit(char node, Request request) {
  request.deadline = Time::max();
  request.ticket = ++last_ticket_;
  actors_[node]->replicator.Submit(std::move(request));
  actors_[node]->replicator.Tick();
  Run();
  const auto result = actors_[node]->results.extract(last_ticket_);
  if (!result) return "pending";
  if (result.mapped().outcome == Outcome::kOk) return std::string(result.mapped().record.value());
  return result.mapped().outcome == Outcome::kNotFound ? "not found" : "refused";
}

const Fragment& Script::FragmentOf(char node) const {
  return actors_.at(node)->replicator.fragments().At(Key());
}

bool Script::Leads(char node) const { return FragmentOf(node).leader() != nullptr; }

std::string Script::Voters(char node) const {
  std::string voters;
  for (const NodeId voter : FragmentOf(node).view.voters) voters += static_cast<char>(voter);
  absl::c_sort(voters);
  return voters;
}

// Returns whether the node has more to do.
bool Script::Step(char node) {
  Actor& actor = *actors_[node];
  for (std::function<void()>& work : std::exchange(actor.disk_work, {}))
    std::exchange(work, nullptr)();
  for (auto& [to, content] : actor.replicator.Flush()) {
    const bool pre_vote = !content.vote_requests().empty() && content.vote_requests(0).term() == 0;
    if (pre_vote && !waiting_) continue;
    in_transit_.push_back({node, static_cast<char>(to), std::move(content)});
  }
  actor.store.Commit();
  std::vector<Answer> answers;
  actor.replicator.TakeAnswers(answers);
  for (Answer& answer : answers) actor.results[answer.ticket] = std::move(answer.result);
  return !actor.disk_work.empty() || actor.replicator.has_work();
}

void Script::Run() {
  for (bool busy = true; busy || !in_transit_.empty();) {
    for (Message& message : std::exchange(in_transit_, {})) {
      const auto between = [&](const std::string& nodes) {
        return absl::c_linear_search(nodes, message.from) &&
               absl::c_linear_search(nodes, message.to);
      };
      if (between(delayed_pair_)) {
        delayed_.push_back(std::move(message));
      } else if (between(connected_) &&
                 !(filter && filter(message.from, message.to, message.content))) {
        actors_[message.to]->replicator.Receive(IdOf(message.from), message.content);
      }
    }
    busy = false;
    for (const auto& [node, actor] : actors_) busy = Step(node) || busy;
  }
}

}  // namespace chord
