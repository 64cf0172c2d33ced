#include "programs/schedule/list_scheduler.h"

#include <gmock/gmock.h>

#include <numeric>
#include <random>

#include "programs/schedule/spills.h"

namespace pallas_sim::schedule {
namespace {

// One op on each of so many registers, which reads the results of `inputs` as they come.
int AddTask(Tasks& tasks, Unit unit, double registers, double cycles_each, double latency,
            const std::vector<int>& inputs = {}) {
  Task task = {.unit = unit,
               .cycles = registers * cycles_each,
               .ops = registers,
               .latency = latency,
               .parts = registers,
               .registers = registers};
  for (const int input : inputs)
    task.needs.push_back({.task = input, .delay = tasks[input].latency});
  tasks.push_back(task);
  return static_cast<int>(tasks.size()) - 1;
}

Tasks RandomTasks(std::mt19937& random, double registers) {
  Tasks tasks;
  for (int count = 2 + static_cast<int>(random() % 12); std::ssize(tasks) < count;) {
    std::vector<int> inputs;
    for (int i = 0; i < 2 && !tasks.empty(); ++i)
      inputs.push_back(static_cast<int>(random() % tasks.size()));
    AddTask(tasks, static_cast<Unit>(1 + random() % 4), registers,
            0.25 * static_cast<double>(1 + random() % 8), random() % 3 == 0 ? 100 : 2, inputs);
  }
  return tasks;
}

// The plain way: one task for each register, and each unit's ops in the program's order.
Tasks RegisterByRegister(const Tasks& tasks) {
  Tasks single;
  const auto registers = static_cast<int>(tasks.front().parts);
  for (const Task& task : tasks) {
    for (int i = 0; i < registers; ++i) {
      std::vector<int> inputs;
      for (const Need& need : task.needs) inputs.push_back(need.task * registers + i);
      const int added =
          AddTask(single, *task.unit, 1, task.cycles / registers, task.latency, inputs);
      if (i > 0) single[added].needs.push_back({.task = added - 1, .reads_result = false});
    }
  }
  return single;
}

TEST(ListSchedule, NoUnitDoesTwoThingsAtOnceAndNoOpComesBeforeItsInput) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 200; ++trial) {
    const Tasks tasks = RandomTasks(random, static_cast<double>(1 + random() % 300));
    const Schedule schedule = ListSchedule(tasks);
    std::array<double, kUnitCount> busy = {};
    double one_after_another = 0;
    for (size_t i = 0; i < tasks.size(); ++i) {
      busy[static_cast<size_t>(*tasks[i].unit)] += tasks[i].cycles;
      one_after_another += tasks[i].cycles + tasks[i].latency;
      for (const Need& need : tasks[i].needs) {
        ASSERT_GT(schedule.ends[i], schedule.ends[need.task] + need.delay);
      }
    }
    ASSERT_GE(schedule.cycles, std::ranges::max(busy));
    ASSERT_LE(schedule.cycles, one_after_another + 1e-6);
    ASSERT_NEAR(std::reduce(schedule.critical_cycles.begin(), schedule.critical_cycles.end()),
                schedule.cycles, 1e-6);
  }
}

// A list schedule is greedy, so a slightly different order can cost or gain much in a single case.
TEST(ListSchedule, SlicesTakeAboutAsLongAsSingleRegisters) {
  constexpr int kTrials = 30;
  std::mt19937 random(2);
  double differences = 0;
  for (int trial = 0; trial < kTrials; ++trial) {
    const Tasks tasks = RandomTasks(random, 256);
    const double ratio =
        ListSchedule(tasks).cycles / ListSchedule(RegisterByRegister(tasks)).cycles;
    ASSERT_NEAR(ratio, 1, 0.25) << "trial " << trial;
    differences += std::abs(ratio - 1);
  }
  EXPECT_LT(differences / kTrials, 0.04);
}

TEST(ListSchedule, AChainOfUnitsTakesItsSlowestAndAllLatencies) {
  Tasks tasks;
  const int load = AddTask(tasks, Unit::kLoad, 4096, 0.25, 2);
  const int shuffle = AddTask(tasks, Unit::kCrossLane, 4096, 2, 100, {load});
  AddTask(tasks, Unit::kStore, 4096, 1, 0, {shuffle});
  EXPECT_NEAR(ListSchedule(tasks).cycles, 4096 * 2 + 102, 2);
}

TEST(ListSchedule, WhatAReaderNeedsBeforeItBeginsGoesFirst) {
  Tasks tasks;
  const int rows = AddTask(tasks, Unit::kLoad, 512, 0.5, 0);
  const int weights = AddTask(tasks, Unit::kLoad, 512, 0.5, 0);
  Task& product = tasks[AddTask(tasks, Unit::kMatrix, 2048, 2, 0, {rows, weights})];
  // It has eight passes, each with weights of its own, and the first reads all rows.
  product.needs[0].to = 8;
  product.needs[1].from = 1.0 / 8;
  EXPECT_LT(ListSchedule(tasks).cycles, 4096 + 256 / 2);
}

TEST(ListSchedule, AnOpStallsTheCoreOnlyAsFarAsItRunsBesideTheMxus) {
  const auto cycles = [](double matrix_registers) {
    Tasks tasks;
    AddTask(tasks, Unit::kMatrix, matrix_registers, 1, 0);
    tasks[AddTask(tasks, Unit::kTranscendental, 512, 2, 0)].stall_beside_matrix = 100;
    const Schedule schedule = ListSchedule(tasks);
    EXPECT_NEAR(std::ranges::max(schedule.ends), schedule.cycles, 1e-6);
    EXPECT_NEAR(schedule.critical_cycles[0] + schedule.critical_cycles[1], schedule.cycles, 1e-6);
    return schedule.cycles;
  };
  EXPECT_NEAR(cycles(4096), 4096 + 100, 1e-6);
  EXPECT_NEAR(cycles(256), 1024 + 25, 1e-6);
}

int64_t SpillsAroundAWait(double registers) {
  Tasks tasks;
  const int scores = AddTask(tasks, Unit::kMatrix, registers, 1, 120);
  const int maximum = AddTask(tasks, Unit::kCrossLane, 1, 1, 100, {scores});
  AddTask(tasks, Unit::kVector, registers, 0.25, 2, {scores, maximum});
  int64_t spills = 0;
  for (const Task& task : WithSpills(tasks, LoadChip("v5e")->tensor_core))
    spills += task.use.spills;
  return spills;
}

TEST(WithSpills, WhatWaitsAndDoesNotFitGoesThroughVmem) {
  EXPECT_EQ(SpillsAroundAWait(16), 0);
  EXPECT_THAT(SpillsAroundAWait(1024), testing::AllOf(testing::Ge(1024 - 64), testing::Le(1024)));
}

TEST(WithSpills, AProductIsNotMadeEarlyIfItsFactorIsSmaller) {
  Tasks tasks;
  const int factor = AddTask(tasks, Unit::kCrossLane, 8, 1, 100);
  const int product = AddTask(tasks, Unit::kVector, 256, 0.25, 2, {factor});
  const int late = AddTask(tasks, Unit::kMatrix, 256, 1, 1000);
  AddTask(tasks, Unit::kVector, 256, 0.25, 2, {product, late});
  EXPECT_EQ(WithSpills(tasks, LoadChip("v5e")->tensor_core).size(), tasks.size());
}

}  // namespace
}  // namespace pallas_sim::schedule
