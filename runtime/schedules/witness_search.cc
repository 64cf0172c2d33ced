#include "runtime/schedules/witness_search.h"

#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "runtime/schedules/order_search.h"

namespace pallas_sim::schedules {
namespace {

using absl::StrCat;
using enum Brake::Reach;
using enum Witness::Outcome;

// Of a launch that leaves an order open, for each way of slowing it.
constexpr int64_t kMostOrders = 32;

// The plain run has the earlier access first, so that is the one to make late. Under a seed, or in
// another order, the plain run may have had them the other way round.
std::vector<Brake> BrakesFor(const RacePair& race,
                             const std::shared_ptr<const CarriedCopy>& carried, bool either_way) {
  std::vector<Brake> brakes;
  const auto add = [&](const RacePair::Side& late, const RacePair::Side& other) {
    const bool is_new_copy = late.transfer.has_value() && carried == nullptr;
    const std::vector<Brake::Reach> reaches =
        race.is_within_copy ? std::vector{kForwards, kBackwards}
        : is_new_copy       ? std::vector{kOnce, kAlways, kEverywhere}
                            : std::vector{kOnce, kAlways};
    for (const Brake::Reach reach : reaches)
      brakes.push_back({reach, race.buffer, late, other, carried});
  };
  add(race.earlier, race.later);
  if (either_way && carried == nullptr && !race.is_within_copy) add(race.later, race.earlier);
  return brakes;
}

Witness Judge(const Repeater& repeater, const Ending& ending) {
  const Ending& plain = repeater.plain();
  const auto ends = [](const Ending& run) {
    const char* verb = run.kind == Ending::Kind::kHung      ? "hangs: "
                       : run.kind == Ending::Kind::kFaulted ? "stops: "
                                                            : "finishes";
    return verb + run.reason;
  };
  if (ending.kind != plain.kind) {
    const bool hangs = ending.kind == Ending::Kind::kHung || plain.kind == Ending::Kind::kHung;
    return {
        .outcome = hangs ? kHangs : kChangesResult,
        .effect = StrCat(
            "then the kernel ", ends(ending),
            plain.kind == Ending::Kind::kFinished ? "" : ";\nin the plain run it " + ends(plain))};
  }
  Witness witness{.changes = Changes(plain.outputs, ending.outputs)};
  witness.outcome = witness.changes.empty() ? kSameResult : kChangesResult;
  witness.effect =
      witness.changes.empty()
          ? "the race then happens, but the results of this launch stay the same for these inputs"
          : "then " + Describe(witness.changes, repeater.machine().topology().device_count() > 1);
  return witness;
}

class WitnessSearch {
 public:
  WitnessSearch(const Repeater& repeater, const RacePair& race)
      : repeater_(repeater), race_(race) {}

  Witness Find(const std::shared_ptr<const CarriedCopy>& carried, const RecorderOptions* page) && {
    const bool either_way = repeater_.machine().options().seed != 0 || !repeater_.open()->empty();
    for (const Brake& brake : BrakesFor(race_, carried, either_way)) {
      if (best_.ShowsDamage() || Try(brake, {}) || repeater_.open()->empty()) continue;
      OrderSearch orders({repeater_.open(), race_.choices}, {kMostOrders});
      while (const std::optional<OrderPlan> plan = orders.Next()) {
        if (Try(brake, *plan, &orders)) break;
      }
    }
    if (repeater_.machine().interrupted() && !schedule_) best_.effect = "the run was interrupted";
    if (page != nullptr && schedule_.has_value()) {
      Steering steering(schedule_->plan, MakeSlowdown(schedule_->brake));
      steering.landings = schedule_->landings;
      best_.page = repeater_.Run(steering, {.page = page}).page;
    }
    return std::move(best_);
  }

 private:
  struct Schedule {
    Brake brake;
    OrderPlan plan;
    // A copy is drawn when it starts, so the run that draws it has to know when it will land.
    decltype(Slowdown::landings) landings;
  };

  // Returns whether the race happened.
  bool Try(const Brake& brake, const OrderPlan& plan, OrderSearch* orders = nullptr) {
    Steering steering(plan, MakeSlowdown(brake));
    const Ending ending = repeater_.Run(steering, {});
    if (orders != nullptr) orders->Learn(steering.chooser());
    const Slowdown& slowdown = *steering.slowdown();
    if (!slowdown.has_raced || ending.kind == Ending::Kind::kUnknown) return false;
    Witness witness = Judge(repeater_, ending);
    if (witness.outcome <= best_.outcome) return true;
    witness.slow = slowdown.Describe(repeater_.machine().chip().clock_hz);
    if (witness.ShowsDamage() && !repeater_.open()->empty()) {
      witness.effect += ";\nthe order of the launch's polls and waiters may have a part in that";
    }
    best_ = std::move(witness);
    schedule_ = {brake, plan, slowdown.landings};
    return true;
  }

  const Repeater& repeater_;
  const RacePair& race_;
  Witness best_{.effect = "none of the schedules that were tried makes the race happen"};
  std::optional<Schedule> schedule_;
};

}  // namespace

Witness FindWitness(const Repeater& repeater, const RacePair& race, const RecorderOptions* page,
                    const CarriedCopies* carried) {
  const auto count_from_launch = [&](RacePair::Side& side) {
    side.moment.step -= repeater.StepsBefore(side.core).value_or(side.moment.step);
    return side.moment.step > 0;
  };
  RacePair in_launch = race;
  const bool has_earlier = count_from_launch(in_launch.earlier);
  const bool has_later = count_from_launch(in_launch.later);
  if (has_earlier && has_later) return WitnessSearch(repeater, in_launch).Find(nullptr, page);
  std::optional<CarriedCopy> copy;
  if (has_later && carried != nullptr) copy = carried->Find(race.earlier, repeater.launches());
  if (!copy.has_value()) {
    return {.effect = "it shows only over several launches, and just one can be run again"};
  }
  return WitnessSearch(repeater, in_launch)
      .Find(std::make_shared<const CarriedCopy>(*std::move(copy)), page);
}

}  // namespace pallas_sim::schedules
