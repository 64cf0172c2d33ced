#include "runtime/schedules/order_search.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "checks/races/race_pair.h"

namespace pallas_sim::schedules {
namespace {

using absl::StrCat;

constexpr size_t kMostDeparturesInWords = 3;
// The shares are dealt once each can have this many branches, which evens out their sizes.
constexpr size_t kBranchesPerShare = 4;

std::string InWords(const Move& move) {
  const std::string core = ToString(move.actor.core);
  if (move.actor.copy != 0)
    return StrCat("the copy from ", LineOf(move.site), " of ", core, " lands");
  return StrCat(core, " passes ", LineOf(move.site));
}

}  // namespace

std::optional<OrderPlan> OrderSearch::Next() {
  if (runs_ >= limits_.runs || (has_begun_ && branches_.empty())) return std::nullopt;
  ++runs_;
  if (!std::exchange(has_begun_, true)) {
    present_ = {};
    return first_;
  }
  present_ = branches_.front();
  branches_.pop_front();
  OrderPlan plan = PlanFor(present_);
  present_.node->taken.push_back(present_.move);
  return plan;
}

OrderPlan OrderSearch::PlanFor(const Branch& branch) const {
  OrderPlan plan{.open = first_.open, .asleep = branch.node->asleep};
  plan.asleep.insert(plan.asleep.end(), branch.node->taken.begin(), branch.node->taken.end());
  std::vector<std::string> departures;
  for (Branch at = branch; at.node != nullptr; at = {at.node->parent, at.node->reached_by}) {
    plan.choices.push_back(at.move.actor);
    const Move& first = at.node->taken.front();
    if (first.actor != at.move.actor) {
      departures.push_back(StrCat(InWords(at.move), " before ", InWords(first)));
    }
  }
  std::ranges::reverse(plan.choices);
  const bool has_more = departures.size() > kMostDeparturesInWords;
  departures.resize(std::min(departures.size(), kMostDeparturesInWords));
  plan.departure = StrCat(has_more ? "among other things " : "",
                          absl::StrJoin(departures.rbegin(), departures.rend(), ",\nand "));
  return plan;
}

// The node of each of the run's choices, as far as it has any that no other run covers.
std::vector<OrderSearch::Node*> OrderSearch::PathOf(const OrderChooser& run,
                                                    const std::vector<Move>& moves) {
  std::vector<Node*> path;
  for (Node* node = present_.node; node != nullptr; node = node->parent) path.push_back(node);
  std::ranges::reverse(path);
  const std::vector<OrderChooser::Choice>& choices = run.choices();
  path.resize(std::min(path.size(), choices.size()));
  while (path.size() < choices.size() && !choices[path.size()].is_redundant) {
    const OrderChooser::Choice& choice = choices[path.size()];
    const Move& taken = moves[choice.move];
    Node node{.possible = choice.possible,
              .asleep = choice.asleep,
              .taken = {taken},
              .claimed = {taken.actor}};
    if (!path.empty()) {
      node.parent = path.back();
      node.reached_by = moves[choices[path.size() - 1].move];
    }
    path.push_back(&nodes_.emplace_back(std::move(node)));
  }
  return path;
}

void OrderSearch::Claim(Node& node, const Move& move) {
  if (std::ranges::count(node.claimed, move.actor) > 0 || HasActor(node.asleep, move.actor)) return;
  node.claimed.push_back(move.actor);
  branches_.push_back({&node, move});
}

// A later move that conflicts with a chosen one has to come first in some run. If its actor stood
// ready with such a move, that is the one to try, unless it is asleep. Otherwise any move might be
// what leads up to it, or wakes it.
void OrderSearch::AddBranches(const std::vector<Node*>& path, const OrderChooser& run,
                              const std::vector<Move>& moves) {
  std::map<const OpenSemaphores::Entry*, std::map<std::pair<Actor, SemaphoreUse>, Move>> later;
  std::vector<Branch> found;
  size_t unseen = moves.size();
  for (size_t depth = path.size(); depth-- > 0;) {
    const size_t at = run.choices()[depth].move;
    for (; unseen > at + 1; --unseen) {
      const Move& move = moves[unseen - 1];
      later[move.semaphore].try_emplace({move.actor, move.use}, move);
    }
    Node& node = *path[depth];
    for (const auto& [key, rival] : later[moves[at].semaphore]) {
      if (!rival.ConflictsWith(moves[at])) continue;
      const auto ready = std::ranges::find(node.possible, rival.actor, &Move::actor);
      if (ready != node.possible.end() && ready->ConflictsWith(moves[at]) &&
          !HasActor(node.asleep, ready->actor)) {
        found.push_back({&node, *ready});
        continue;
      }
      for (const Move& move : node.possible) found.push_back({&node, move});
      break;
    }
  }
  for (auto branch = found.rbegin(); branch != found.rend(); ++branch) {
    Claim(*branch->node, branch->move);
  }
}

void OrderSearch::KeepOwnShare() {
  const auto shares = static_cast<size_t>(limits_.shares);
  if (shares == 1 || has_shared_ || branches_.size() < kBranchesPerShare * shares) return;
  has_shared_ = true;
  size_t number = 0;
  for (const Branch& branch : std::exchange(branches_, {})) {
    if (number++ % shares == static_cast<size_t>(limits_.share)) branches_.push_back(branch);
  }
}

void OrderSearch::Learn(const OrderChooser& run) {
  auto open = std::make_shared<OpenSemaphores>(*first_.open);
  if (open->AddAll(run.found())) {
    // The choices so far have left out the uses of the new semaphores.
    first_.open = std::move(open);
    branches_.clear();
    nodes_.clear();
    has_begun_ = has_shared_ = has_left_some_out_ = false;
    return;
  }
  // Branches that would never have their turn are not worth their memory.
  const bool is_full = std::ssize(branches_) > (limits_.runs - runs_) * limits_.shares;
  has_left_some_out_ = has_left_some_out_ || is_full || run.is_cut_short();
  if (is_full) return;
  const std::vector<Move> moves = run.moves();
  AddBranches(PathOf(run, moves), run, moves);
  KeepOwnShare();
}

}  // namespace pallas_sim::schedules
