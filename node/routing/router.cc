#include "node/routing/router.h"

namespace chord {

void Router::Learn(const DescriptorPtr& node) {
  if (state_.directory.Learn(node)) {
    state_.liveness.SuggestAddress(IdOf(*node), node->address(), true);
  }
}

void Router::Join(const std::vector<peer::Introduction>& known) {
  for (const peer::Introduction& introduction : known) stabilizer_.Learn(introduction);
  stabilizer_.FixAllFingers();
}

void Router::Publish(const DescriptorPtr& self) {
  state_.directory.UpdateSelf(self);
  for (const auto& [id, node] : state_.directory.nodes()) {
    if (id != state_.self() && state_.HealthOf(id) == Health::kUp) {
      Introduce(state_.self(), *state_.outbox[id].add_introductions());
    }
  }
}

bool Router::KnowsOwner(Id id) const {
  if (state_.caches_whole_ring()) return true;
  const auto own = [this](NodeId node) { return node == state_.self(); };
  const std::optional<Token> before = state_.table().Predecessor(id, own);
  if (!before) return false;
  if (state_.OwnTokenFor(id)) return true;
  const std::vector<Token> list =
      state_.table().SuccessorList(*before, state_.options.successors, state_.not_down());
  return state_.space().InOpenClosed(id, before->id, list.back().id);
}

v1::GetFingersResponse Router::Fingers() const {
  const TokenTable& table = state_.table();
  v1::GetFingersResponse response;
  for (const Id token : state_.directory.self().tokens()) {
    v1::GetFingersResponse::VirtualNode& vnode = *response.add_vnodes();
    vnode.set_token(token);
    vnode.set_predecessor(table.Predecessor(token, state_.up())->id);
    for (const Token& successor :
         table.SuccessorList({token, state_.self()}, state_.options.successors, state_.up())) {
      vnode.add_successors(successor.id);
    }
    for (int bit = 0; bit < state_.space().bits(); ++bit) {
      v1::GetFingersResponse::Finger& finger = *vnode.add_fingers();
      finger.set_start(state_.space().FingerStart(token, bit));
      finger.set_token(table.Successor(finger.start(), state_.not_down())->id);
    }
  }
  return response;
}

void Router::Receive(NodeId from, const peer::Routing& message) {
  if (message.has_ping()) {
    peer::Beat& pong = *state_.outbox[from].mutable_pong();
    pong.set_serial(message.ping().serial());
    pong.set_pinged_at_us(message.ping().pinged_at_us());
    pong.set_wall_ms(state_.clock.wall);
    pong.set_layout_version(state_.layout_version);
    pong.set_version(state_.directory.self().version());
  }
  if (message.has_pong()) state_.liveness.OnPong(from, message.pong().serial());
  if (stabilizing_) stabilizer_.Receive(from, message);
  for (const peer::Step& step : message.steps()) {
    *state_.outbox[from].add_step_replies() = lookups_.Answer(step);
  }
  for (const peer::StepReply& reply : message.step_replies()) lookups_.OnReply(reply);
}

void Router::Tick() {
  state_.liveness.Tick([this](NodeId node) { return stabilizer_.Wants(node); });
  lookups_.Tick();
  if (stabilizing_) stabilizer_.Tick();
}

std::vector<NodeId> Router::TakeChanges() {
  std::vector<NodeId> changes = state_.liveness.TakeChanges();
  for (const NodeId node : changes) {
    if (stabilizing_) stabilizer_.OnHealthChange(node);
    if (state_.HealthOf(node) == Health::kDown) lookups_.OnPeerDown(node);
  }
  return changes;
}

std::map<NodeId, peer::Routing> Router::TakeMessages() {
  if (stabilizing_) stabilizer_.Refresh();
  for (const Liveness::Ping& ping : state_.liveness.TakePings()) {
    peer::Beat& beat = *state_.outbox[ping.to].mutable_ping();
    beat.set_serial(ping.serial);
    beat.set_pinged_at_us(state_.clock.now.time_since_epoch().count());
    beat.set_layout_version(state_.layout_version);
    beat.set_version(state_.directory.self().version());
  }
  return std::exchange(state_.outbox, {});
}

}  // namespace chord
