// The search for orders, against plain recursion over every interleaving.

#include "runtime/schedules/order_search.h"

#include <gtest/gtest.h>

#include <cstring>
#include <set>

#include "checks/random_program.h"
#include "runtime/schedules/repeater.h"
#include "runtime/scripted_launch.h"

namespace pallas_sim::schedules {
namespace {

using oracle::Below;

struct Step {
  enum Kind : uint8_t { kSignal, kWait, kRead };

  Kind kind = kSignal;
  int semaphore = 0;
  // The core leaves it out if its latest read gave 0.
  bool is_conditional = false;
};

constexpr int kMostSteps = 4;
using Steps = std::vector<std::vector<Step>>;
// For each step: 0 if it was not taken, or else 1 and what it read.
using Outcome = std::vector<int32_t>;

Steps RandomSteps(uint32_t seed) {
  std::mt19937 random(seed);
  Steps steps(2 + Below(random, 2));
  for (std::vector<Step>& own : steps) {
    own.resize(1 + Below(random, kMostSteps));
    for (Step& step : own) {
      step = {static_cast<Step::Kind>(std::max(Below(random, 4) - 1, 0)), Below(random, 2),
              Below(random, 4) == 0};
    }
  }
  return steps;
}

struct State {
  std::vector<size_t> next;
  std::vector<int> last_read;
  std::array<int, 2> counts{};
  Outcome outcome;
};

void GatherOutcomes(const Steps& steps, const State& state, std::set<Outcome>& outcomes) {
  bool is_end = true;
  for (size_t core = 0; core < steps.size(); ++core) {
    if (state.next[core] == steps[core].size()) continue;
    const Step& step = steps[core][state.next[core]];
    State after = state;
    int& count = after.counts.at(step.semaphore);
    if (!step.is_conditional || state.last_read[core] != 0) {
      if (step.kind == Step::kWait && count == 0) continue;
      count += step.kind == Step::kSignal ? 1 : step.kind == Step::kWait ? -1 : 0;
      if (step.kind == Step::kRead) after.last_read[core] = count;
      after.outcome[core * kMostSteps + state.next[core]] =
          1 + (step.kind == Step::kRead ? count : 0);
    }
    ++after.next[core];
    is_end = false;
    GatherOutcomes(steps, after, outcomes);
  }
  if (is_end) outcomes.insert(state.outcome);
}

void Play(const std::vector<Step>& steps, int core, const ScriptedLaunch::Scene& scene) {
  CoreExecution& execution = scene.execution;
  int32_t last_read = 1;
  for (int i = 0; i < std::ssize(steps); ++i) {
    const Step& step = steps[i];
    if (step.is_conditional && last_read == 0) continue;
    const Site* site = ScriptedLaunch::Line(core * kMostSteps + i + 1);
    const View semaphore = scene.Semaphore(step.semaphore);
    int32_t mark = 1;
    if (step.kind == Step::kSignal) {
      execution.Signal(execution.SemaphoreAt(semaphore, execution.core().id, site), 1, site);
    } else if (step.kind == Step::kWait) {
      execution.WaitAt(semaphore, 1, site);
    } else {
      mark += last_read = static_cast<int32_t>(execution.ReadSemaphore(semaphore, site));
    }
    View word = scene.seen;
    word.Slice(0, site->line - 1, 1, 1);
    execution.memory()
        .Write(Footprint(word), site)
        .Put({reinterpret_cast<const std::byte*>(&mark)});
  }
}

// Returns the number of runs.
int64_t Search(const Steps& steps, int share, int shares, std::set<Outcome>& outcomes) {
  const ScriptedLaunch launch(static_cast<int>(steps.size()), {},
                              [&](int core, const auto& scene) { Play(steps[core], core, scene); });
  const std::unique_ptr<Repeater> repeater = *Repeater::Create(launch.group());
  OrderSearch search({repeater->open()}, {1'000'000, share, shares});
  while (const std::optional<OrderPlan> plan = search.Next()) {
    Steering steering(*plan);
    const Ending ending = repeater->Run(steering, {});
    search.Learn(steering.chooser());
    // Where no choice is made yet, a signal takes its time, which it does not in GatherOutcomes.
    if (!steering.chooser().found().empty()) continue;
    Outcome outcome(steps.size() * kMostSteps);
    std::memcpy(outcome.data(), ending.outputs[1].bytes.data(), outcome.size() * sizeof(int32_t));
    outcomes.insert(outcome);
  }
  EXPECT_TRUE(search.is_complete());
  return search.runs();
}

TEST(OrderSearch, ReachesJustTheOutcomesThatSomeInterleavingHas) {
  for (int seed = 0; seed < oracle::ProgramCount() / 20; ++seed) {
    const Steps steps = RandomSteps(seed);
    std::set<Outcome> expected;
    GatherOutcomes(steps,
                   {std::vector<size_t>(steps.size()),
                    std::vector<int>(steps.size(), 1),
                    {},
                    Outcome(steps.size() * kMostSteps)},
                   expected);
    std::set<Outcome> reached;
    const int shares = 1 + seed % 2;
    for (int share = 0; share < shares; ++share) Search(steps, share, shares, reached);
    EXPECT_EQ(reached, expected) << seed;
  }
}

TEST(OrderSearch, TriesOneOrderOfMovesThatDoNotConflict) {
  const Step signal{Step::kSignal, 0};
  const Step read{Step::kRead, 0};
  const Step other_read{Step::kRead, 1};
  std::set<Outcome> outcomes;
  // The read can follow any of the 8 sets of the three signals. There are 4! orders of the four,
  // and 6! with the reads of the other semaphore.
  const int64_t runs =
      Search({{signal}, {signal}, {signal}, {read}, {other_read}, {other_read}}, 0, 1, outcomes);
  EXPECT_EQ(outcomes.size(), 4);
  EXPECT_GE(runs, 8);
  EXPECT_LT(runs, 24);
}

TEST(OrderSearch, SharesAreEachSmallerThanTheWhole) {
  const std::vector<Step> takes = {{Step::kSignal, 0}, {Step::kWait, 0}};
  const Steps steps(6, takes);
  std::set<Outcome> outcomes;
  const int64_t whole = Search(steps, 0, 1, outcomes);
  EXPECT_EQ(whole, 720);
  EXPECT_LT(Search(steps, 1, 2, outcomes), whole * 3 / 4);
}

}  // namespace
}  // namespace pallas_sim::schedules
