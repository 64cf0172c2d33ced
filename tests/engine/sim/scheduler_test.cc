#include "sim/scheduler.h"

#include <gmock/gmock.h>

#include <array>
#include <memory>
#include <set>
#include <string>

namespace pallas_sim {
namespace {

// The order in which three cores pass two steps each, core i spending `gaps[i]` before each.
std::string OrderOfSteps(std::array<Cycles, 3> gaps, uint64_t seed) {
  StackPool stacks;
  Scheduler scheduler(stacks, seed);
  std::array<Core, 3> cores;
  std::string order;
  for (int i = 0; i < 3; ++i) {
    Core& core = cores.at(i);
    core.id.subcore = i;
    scheduler.Spawn(core, [&core, &order, i, gap = gaps.at(i)] {
      for (int step = 0; step < 2; ++step) {
        core.now += gap;
        Scheduler::CatchUp(core);
        order += static_cast<char>('a' + i);
      }
    });
  }
  scheduler.Run();
  return order;
}

TEST(Scheduler, RunsStepsInTheOrderOfTimeWhateverTheSeed) {
  for (uint64_t seed = 0; seed < 5; ++seed) EXPECT_EQ(OrderOfSteps({50, 7, 30}, seed), "bbcaca");
}

TEST(Scheduler, BreaksTiesByTheSeedAlone) {
  std::set<std::string> orders;
  for (uint64_t seed = 0; seed < 20; ++seed) {
    EXPECT_EQ(OrderOfSteps({5, 5, 5}, seed), OrderOfSteps({5, 5, 5}, seed));
    orders.insert(OrderOfSteps({5, 5, 5}, seed));
  }
  EXPECT_GT(orders.size(), 3);
}

TEST(Scheduler, WakesASleeperAtTheEarliestTimeAskedFor) {
  StackPool stacks;
  Scheduler scheduler(stacks, 0);
  Core sleeper;
  Core waker;
  scheduler.Spawn(sleeper, [&] { Scheduler::Sleep(sleeper); });
  scheduler.Spawn(waker, [&] {
    for (const Cycles time : {90, 40, 70}) Scheduler::WakeAt(sleeper, time);
  });
  scheduler.Run();
  EXPECT_EQ(sleeper.now, 40);
}

TEST(Scheduler, ReturnsWhenNobodyCanMoveAndThenUnwindsTheSleepers) {
  StackPool stacks;
  Scheduler scheduler(stacks, 0);
  Core core;
  std::weak_ptr<int> on_its_stack;
  bool woke = false;
  scheduler.Spawn(core, [&] {
    const auto held = std::make_shared<int>();
    on_its_stack = held;
    Scheduler::Sleep(core);
    woke = true;
  });
  scheduler.Run();
  EXPECT_FALSE(on_its_stack.expired());
  scheduler.HaltAll();
  EXPECT_TRUE(on_its_stack.expired());
  EXPECT_FALSE(woke);
}

}  // namespace
}  // namespace pallas_sim
