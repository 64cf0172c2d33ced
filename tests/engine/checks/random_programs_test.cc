// The race check against an oracle that visits every interleaving. Set PALLAS_SIM_PROGRAMS for a
// longer run.

#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <iostream>
#include <random>

#include "checks/random_program.h"
#include "checks/stage.h"

namespace pallas_sim {
namespace {

using oracle::Below;
using oracle::kCells;
using oracle::Op;
using oracle::Program;
using oracle::ProgramCount;
using oracle::Race;
using oracle::RandomProgram;

void Play(Stage& stage, int core, const Op& op, Buffer& memory,
          const std::vector<Semaphore*>& semaphores) {
  const auto cells = [&](unsigned set) {
    return Rows(memory, std::countr_zero(set), std::popcount(set));
  };
  switch (op.kind) {
    case Op::kLoad:
      return stage.Load(core, op.line, cells(op.reads));
    case Op::kStore:
      return stage.Store(core, op.line, cells(op.writes));
    case Op::kSignal:
      return stage.Signal(core, op.line, *semaphores[op.semaphore], op.amount);
    case Op::kWait:
      return stage.Wait(core, op.line, *semaphores[op.semaphore], op.amount);
    case Op::kCopy:
      return stage.Start(
          core, op.line,
          {cells(op.reads), cells(op.writes), semaphores[op.semaphore],
           op.send_semaphore < 0 ? nullptr : semaphores[op.send_semaphore], op.amount});
  }
}

std::set<Race> RacesReportedIn(const Program& program, uint32_t schedule) {
  std::mt19937 random(schedule);
  Stage stage(static_cast<int>(program.cores.size()));
  Buffer& memory = stage.NewBuffer("memory", {kCells});
  std::vector<Semaphore*> semaphores;
  semaphores.reserve(program.owners.size());
  for (const int owner : program.owners) semaphores.push_back(&stage.NewSemaphore("sem", owner));
  std::vector<size_t> next(program.cores.size());
  while (true) {
    std::vector<int> ready;
    for (int core = 0; core < next.size(); ++core) {
      if (next[core] == program.cores[core].size()) continue;
      const Op& op = program.cores[core][next[core]];
      const Semaphore* awaited = op.kind == Op::kWait ? semaphores[op.semaphore] : nullptr;
      if (!awaited || awaited->issued - awaited->consumed >= op.amount) ready.push_back(core);
    }
    if (ready.empty()) break;
    const int core = ready[Below(random, ready.size())];
    Play(stage, core, program.cores[core][next[core]++], memory, semaphores);
  }
  std::set<Race> races;
  for (const Finding& finding : stage.Findings()) {
    races.insert(std::minmax(finding.labels[0].site->line, finding.labels[1].site->line));
  }
  return races;
}

TEST(RandomPrograms, WithOneWaiterAreReportedExactlyWhenSomeScheduleRaces) {
  const int programs = ProgramCount();
  int racy = 0;
  for (int seed = 0; seed < programs; ++seed) {
    const Program program = RandomProgram(seed, /*one_waiter=*/true);
    const std::set<Race> real = oracle::AllRaces(program);
    const std::set<Race> reported = RacesReportedIn(program, seed);
    EXPECT_TRUE(std::ranges::includes(real, reported)) << "false alarm in program " << seed;
    EXPECT_EQ(reported.empty(), real.empty())
        << seed << testing::PrintToString(real) << Listing(program);
    racy += real.empty() ? 0 : 1;
  }
  std::cout << programs << " programs, " << racy << " racy\n";
  EXPECT_GT(racy, programs / 5);
  EXPECT_LT(racy, programs * 4 / 5);
}

// The engine goes on to try the waiters' other orders; runtime/witness_test.cc has that.
TEST(RandomPrograms, WithSeveralWaitersGiveNoFalseAlarmInAnySchedule) {
  constexpr int kSchedules = 10;
  int reports = 0;
  for (int seed = 0; seed < ProgramCount() / 5; ++seed) {
    const Program program = RandomProgram(seed, /*one_waiter=*/false);
    const std::set<Race> real = oracle::AllRaces(program);
    for (int schedule = 0; schedule < kSchedules; ++schedule) {
      const std::set<Race> reported = RacesReportedIn(program, seed * kSchedules + schedule);
      EXPECT_TRUE(std::ranges::includes(real, reported)) << "false alarm in program " << seed;
      reports += reported.empty() ? 0 : 1;
    }
  }
  EXPECT_GT(reports, ProgramCount() / 5);
}

}  // namespace
}  // namespace pallas_sim
