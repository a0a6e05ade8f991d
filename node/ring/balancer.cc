#include "node/ring/balancer.h"

#include <array>
#include <cmath>
#include <optional>
#include <tuple>

#include "absl/functional/function_ref.h"
#include "node/ring/token_model.h"

namespace chord {
namespace {

// Levelling starts at the first of each pair, and aims for the second.
constexpr Load kTooMuch{.copies = 1.035, .leads = 1.07};
constexpr Load kEnough{.copies = 1.02, .leads = 1.04};
// A join goes beyond its allowance only for this.
constexpr Load kFarTooMuch{.copies = 1.048, .leads = 1.096};
constexpr Load kPromised{.copies = 1.05, .leads = 1.1};

constexpr int kMostStalls = 30;
// As parts of the new node's share.
constexpr double kJoinAllowance = 0.05;
constexpr double kMostMovedByJoin = 1.098;
constexpr uint64_t kJoinAttempts = 120;
constexpr size_t kFewestTokensRetried = 32;
// The node that admits a join does this on its loop, so it must pause well within a peer timeout.
constexpr uint64_t kMostWorkAtOnce = 10'000'000;
constexpr uint64_t kMostWork = 600'000'000;
constexpr uint64_t kWorkPerToken = 100;

void Resize(TokenModel& model, uint32_t node, size_t to) {
  for (size_t count = model.TokensOf(node).size(); count != to;) {
    const bool grows = count < to;
    count += grows ? 1 : -1;
    model.Aim(node, 1.0 * count / to);
    grows ? model.AddToken(node) : model.RemoveToken(node);
  }
}

// A new node's tokens hold nothing yet, so moving them again is free.
void Refine(TokenModel& model, uint32_t node, bool relocate) {
  const size_t tokens = model.TokensOf(node).size();
  for (size_t round = 0; round < 10; ++round) {
    for (const uint32_t index : model.TokensOf(node)) model.Slide(index);
    if (round >= 2 && model.Excess(kEnough).first <= 0) break;
    for (size_t i = 0; relocate && round >= 2 && round < 9 && i < tokens; ++i) model.Relocate(node);
  }
}

// Where the fullest nodes are near the bounds, has the new node's tokens relieve just those, which
// unlike levelling moves nothing more.
void Squeeze(TokenModel& model, uint32_t node) {
  constexpr int kRounds = 24;
  for (int round = 0; round < kRounds; ++round) {
    model.ReckonWithinZones();
    model.Aim(node, 1);
    if (model.Excess(kTooMuch).first <= 0) break;
    model.set_minds_heirs(false);
    model.Aim(node, 1);
    for (size_t i = 0; round < kRounds - 6 && i < model.TokensOf(node).size() / 4; ++i)
      model.Relocate(node);
    for (const uint32_t index : model.TokensOf(node)) model.Slide(index);
  }
  model.set_minds_heirs(true);
}

// Relieves the fullest node, again and again, until the model has moved `most_moved` of all keys.
void Level(TokenModel& model, Load start, Load aim, double most_moved = INFINITY) {
  model.Aim(0, 1);
  if (model.Excess(start).first <= 0 || model.frozen()) return;
  for (double least = INFINITY, stalls = 0; stalls < kMostStalls;) {
    const auto [excess, node] = model.Excess(aim);
    if (excess <= 0) return;
    for (const uint32_t own : model.TokensOf(node)) {
      if (model.moved() >= most_moved) return;
      model.Relieve(node, own);
      if (model.ExcessOf(node, aim) <= 0) break;
    }
    // Tokens in the wrong order can't be fixed by sliding them.
    if (model.ExcessOf(node, aim) > 0.9 * excess) {
      for (int i = 0; i < 4 && model.moved() < most_moved; ++i)
        model.Relocate(i % 2 == 0 ? model.Neediest() : node);
    }
    double total = 0;
    for (uint32_t other = 0; other < model.node_count(); ++other)
      total += std::max(model.ExcessOf(other, aim), 0.0);
    stalls = total < least - 1e-4 ? 0 : stalls + 1;
    least = std::min(least, total);
  }
}

// The last resort. It gives up all other wishes.
void Enforce(TokenModel& model) {
  model.set_minds_heirs(false);
  for (int tries = 0; tries < 3; ++tries) {
    model.ReckonWithinZones();
    Level(model, kFarTooMuch, kFarTooMuch);
  }
  model.ReckonWithinZones();
  model.set_minds_heirs(true);
  model.Aim(0, 1);
}

void Finish(TokenModel& model, double allowance) {
  const double most_moved = model.moved() + allowance;
  Enforce(model);
  Level(model, kTooMuch, kEnough, most_moved);
  Enforce(model);
}

// Returns the harm that it does.
JoinSearch::Harm Attempt(TokenModel& model, uint64_t attempt, uint32_t index, size_t tokens,
                         const TokenModel::Table& before) {
  Resize(model, index, tokens);
  Refine(model, index, attempt % 3 != 1);
  if (!model.frozen() && attempt % 4 != 3) Squeeze(model, index);
  Finish(model, attempt % 6 < 3 ? kJoinAllowance * model.ShareOf(index).copies : 0);
  // Levelling overshoots, which is welcome unless it moves too much.
  if (attempt % 2 == 1) {
    model.TakeBackSlides(index, kFarTooMuch);
    model.ReckonWithinZones();
    model.Aim(0, 1);
  }
  return {model.Excess(kPromised).first > 0,
          model.MovedSince(before) / model.ShareOf(index).copies};
}

// The first attempt nearly always does. Other tactics are for rings in which some node or zone
// must hold nearly every key.
TokenModel::Tactics TacticsOf(uint64_t attempt) {
  return {.seed = attempt,
          .takes_tokens =
              attempt % 3 == 0 ? 0 : std::array{1.0, 1.0, 0.5, 1.0, 0.25, 1.0, 0.1}[attempt % 7],
          .least_slack = std::array{0.1, 0.04, 0.3, 1.0, 0.02}[attempt % 5]};
}

// Elsewhere the bounds may be out of reach, and a long search would only delay the join.
bool IsFineGrained(const BalancedRing& ring, size_t new_tokens = SIZE_MAX) {
  constexpr size_t kFewestTokens = 64;
  constexpr size_t kFewestBucketsANode = 256;
  constexpr int kFewestBits = 32;
  return new_tokens >= kFewestTokens && ring.space.bits() >= kFewestBits &&
         (ring.buckets == 0 || ring.buckets >= kFewestBucketsANode * ring.nodes.size()) &&
         absl::c_all_of(ring.nodes, [](auto* node) {
           return node->tokens().empty() ||
                  static_cast<size_t>(node->tokens_size()) >= kFewestTokens;
         });
}

// Tries other tactics if the plain ones leave a node too full, for as long as one turn allows.
void Rebalance(const BalancedRing& ring, const Descriptor* resized, size_t tokens,
               absl::FunctionRef<void(TokenModel&)> balance) {
  std::optional<TokenModel> best;
  for (uint64_t attempt = 0, work = 0; attempt < kJoinAttempts && work < 2 * kMostWorkAtOnce;
       ++attempt) {
    TokenModel model(ring, resized, tokens,
                     attempt == 0 ? TokenModel::Tactics() : TacticsOf(attempt));
    balance(model);
    work += model.work();
    if (!best || model.Excess(kPromised).first < best->Excess(kPromised).first)
      best.emplace(std::move(model));
    if (best->Excess(kPromised).first <= 0 || best->frozen() || !IsFineGrained(ring)) break;
  }
  best->Store();
}

uint32_t IndexOf(const BalancedRing& ring, const Descriptor& node) {
  return absl::c_find(ring.nodes, &node) - ring.nodes.begin();
}

}  // namespace

bool PlaceNewNode(const BalancedRing& ring, Descriptor& node, size_t tokens, JoinSearch& search) {
  const uint32_t index = IndexOf(ring, node);
  BalancedRing without = ring;
  without.nodes.pop_back();
  const TokenModel::Table before =
      index == 0 ? TokenModel::Table() : TokenModel(without, nullptr, 0, {}).Snapshot();
  for (const uint64_t pause_at = search.work + kMostWorkAtOnce; search.work < pause_at;) {
    const bool settling =
        search.attempts >= kJoinAttempts ||
        search.work >= (IsFineGrained(ring, tokens) ? kMostWork : kMostWorkAtOnce);
    const uint64_t attempt = settling ? search.best_attempt : search.attempts;
    TokenModel model(ring, &node, tokens, TacticsOf(attempt));
    const JoinSearch::Harm harm = Attempt(model, attempt, index, tokens, before);
    // Retrying can't help where the bounds don't apply.
    if (settling || harm < JoinSearch::Harm(false, kMostMovedByJoin) || model.frozen() ||
        tokens < kFewestTokensRetried) {
      model.Store();
      return true;
    }
    if (harm < search.least_harm)
      std::tie(search.least_harm, search.best_attempt) = std::tie(harm, attempt);
    ++search.attempts;
    search.work += model.work() + kWorkPerToken * before.size();
  }
  return false;
}

void ResizeNode(const BalancedRing& ring, Descriptor& node, size_t tokens) {
  Rebalance(ring, &node, tokens, [&](TokenModel& model) {
    Resize(model, IndexOf(ring, node), tokens);
    Finish(model, 1);
  });
}

void LevelRing(const BalancedRing& ring) {
  if (ring.nodes.empty()) return;
  Rebalance(ring, nullptr, 0, [](TokenModel& model) {
    for (int pass = 0; pass < 8 && !model.frozen() && model.OverloadsAnHeir(); ++pass)
      model.SlideAll();
    Level(model, kTooMuch, kEnough, 1);
    Enforce(model);
  });
}

}  // namespace chord
