// Witnesses and other orders of waiters, against the oracle that visits every interleaving.

#include <gtest/gtest.h>

#include <bit>
#include <iostream>

#include "checks/random_program.h"
#include "runtime/schedules/witness_search.h"
#include "runtime/scripted_launch.h"

namespace pallas_sim {
namespace {

using oracle::Op;
using oracle::Race;

// A unit of the oracle's amounts is two words, and a copy has one or two units.
constexpr int kWordsInCell = 4;
constexpr int kBytesInUnit = 8;

View Words(View view, int first, int count) {
  view.Slice(0, first, count, 1);
  return view;
}

View Cells(const View& memory, unsigned cells) {
  return Words(memory, std::countr_zero(cells) * kWordsInCell, std::popcount(cells) * kWordsInCell);
}

// Two rows that have the first word of each cell, so that accesses to one cell overlap.
View EndOfCopy(const View& memory, unsigned cells, int amount) {
  View view = Cells(memory, cells);
  const int64_t word = view.dims[0].stride;
  const int64_t row = word * (std::popcount(cells) == 2 ? kWordsInCell : amount);
  view.dims = {{2, row, 2}, {amount, word, amount}};
  return view;
}

void Store(const ScriptedLaunch::Scene& scene, const View& view, const int32_t* words,
           const Site* site) {
  scene.execution.memory()
      .Write(Footprint(view), site)
      .Put({reinterpret_cast<const std::byte*>(words)});
}

void Play(const ScriptedLaunch::Scene& scene, const Op& op) {
  CoreExecution& execution = scene.execution;
  const Site* site = ScriptedLaunch::Line(op.line);
  std::array<int32_t, size_t{2} * kWordsInCell> words{};
  const View semaphore = scene.Semaphore(std::max(op.semaphore, 0));
  if (op.kind == Op::kLoad) {
    const View cells = Cells(scene.memory, op.reads);
    execution.memory()
        .Read(Footprint(cells), site)
        .CopyTo(reinterpret_cast<std::byte*>(words.data()));
    Store(scene, Words(scene.seen, op.line * std::ssize(words), words.size()), words.data(), site);
  } else if (op.kind == Op::kStore) {
    words.fill(op.line);
    Store(scene, Cells(scene.memory, op.writes), words.data(), site);
  } else if (op.kind == Op::kSignal) {
    execution.Signal(execution.SemaphoreAt(semaphore, execution.core().id, site),
                     int64_t{op.amount} * kBytesInUnit, site);
  } else if (op.kind == Op::kWait) {
    execution.WaitAt(semaphore, int64_t{op.amount} * kBytesInUnit, site);
  } else {
    const View sent = scene.Semaphore(std::max(op.send_semaphore, 0));
    const bool is_remote = op.send_semaphore >= 0;
    execution.dma().Start(Copy{is_remote ? TransferKind::kRemote : TransferKind::kDma,
                               EndOfCopy(scene.memory, op.reads, op.amount),
                               EndOfCopy(scene.memory, op.writes, op.amount), execution.core().id,
                               is_remote ? &sent : nullptr, &semaphore, site});
  }
}

ScriptedLaunch Launched(const oracle::Program& program, EngineOptions options) {
  return {static_cast<int>(program.cores.size()), options, [&](int subcore, const auto& scene) {
            for (const Op& op : program.cores[subcore]) Play(scene, op);
          }};
}

std::set<Race> RacesIn(const std::vector<Finding>& findings) {
  std::set<Race> races;
  for (const Finding& finding : findings) {
    if (finding.kind != FindingKind::kRace) continue;
    races.insert(std::minmax(finding.labels[0].site->line, finding.labels[1].site->line));
  }
  return races;
}

struct Use {
  RacePair::Side side;
  unsigned cells = 0;
};

// Each load and store, and both ends of each copy.
std::vector<Use> UsesIn(const oracle::Program& program) {
  std::vector<Use> uses;
  for (int core = 0; core < std::ssize(program.cores); ++core) {
    RacePair::Side side{.core = {.kind = CoreKind::kVectorSubcore, .subcore = core}, .moment = {1}};
    for (const Op& op : program.cores[core]) {
      side.site = ScriptedLaunch::Line(op.line);
      side.transfer.reset();
      if (op.kind == Op::kCopy) {
        side.transfer = op.send_semaphore >= 0 ? TransferKind::kRemote : TransferKind::kDma;
      }
      side.kind = AccessKind::kRead;
      if (op.reads != 0) uses.push_back({side, op.reads});
      side.kind = AccessKind::kWrite;
      if (op.writes != 0) uses.push_back({side, op.writes});
      side.moment.step += op.semaphore >= 0 ? 1 : 0;
    }
  }
  return uses;
}

// All pairs that would race if they could be under way together, in both orders.
std::vector<RacePair> ConflictsIn(const oracle::Program& program) {
  std::vector<RacePair> pairs;
  const std::vector<Use> uses = UsesIn(program);
  for (const auto& [a, a_cells] : uses) {
    for (const auto& [b, b_cells] : uses) {
      const bool writes = a.kind == AccessKind::kWrite || b.kind == AccessKind::kWrite;
      if (a.site != b.site && writes && (a_cells & b_cells) != 0) pairs.push_back({"memory", a, b});
    }
  }
  return pairs;
}

TEST(RandomLaunches, WithSeveralWaitersAreReportedExactlyWhenSomeScheduleRaces) {
  const int programs = oracle::ProgramCount() / 5;
  int racy = 0;
  int missed_by_first_run = 0;
  int64_t orders = 0;
  for (int seed = 0; seed < programs; ++seed) {
    const oracle::Program program = oracle::RandomProgram(seed, /*one_waiter=*/false);
    const std::set<Race> real = oracle::AllRaces(program);
    ScriptedLaunch launch = Launched(program, {.seed = static_cast<uint64_t>(seed)});
    racy += real.empty() ? 0 : 1;
    missed_by_first_run += !real.empty() && RacesIn(launch.findings()).empty() ? 1 : 0;
    launch.TryOtherSchedules();
    const std::set<Race> reported = RacesIn(launch.findings());
    EXPECT_TRUE(std::ranges::includes(real, reported))
        << "false alarm in " << seed << Listing(program);
    EXPECT_EQ(reported.empty(), real.empty())
        << seed << testing::PrintToString(real) << Listing(program);
    for (const auto& [kernel, exploration] : launch.log().explorations()) {
      EXPECT_TRUE(exploration.is_complete || !real.empty()) << seed << ": " << exploration.limit;
      orders += exploration.orders;
    }
  }
  std::cout << programs << " programs, " << racy << " racy; the first run misses "
            << missed_by_first_run << "; " << orders << " other orders\n";
  EXPECT_GT(missed_by_first_run, 0);
}

TEST(RandomLaunches, HaveAWitnessOnlyForPairsThatSomeScheduleHasUnderWayTogether) {
  int impossible = 0;
  int found = 0;
  for (int seed = 0; seed < oracle::ProgramCount() / 10; ++seed) {
    const oracle::Program program = oracle::RandomProgram(seed, /*one_waiter=*/seed % 2 == 0);
    const std::set<Race> real = oracle::AllRaces(program);
    const ScriptedLaunch launch = Launched(program, {});
    const auto repeater = schedules::Repeater::Create(launch.group());
    ASSERT_TRUE(repeater.ok()) << seed << ": " << repeater.status();
    for (const RacePair& pair : ConflictsIn(program)) {
      const bool can_race =
          real.contains(std::minmax(pair.earlier.site->line, pair.later.site->line));
      const bool is_found =
          FindWitness(**repeater, pair, nullptr).outcome != Witness::Outcome::kNotFound;
      EXPECT_TRUE(can_race || !is_found) << seed << ": " << pair.earlier.site->line << " and "
                                         << pair.later.site->line << Listing(program);
      impossible += can_race ? 0 : 1;
      found += is_found ? 1 : 0;
    }
  }
  std::cout << found << " witnesses, and none for " << impossible << " pairs that cannot race\n";
  EXPECT_GT(found, 0);
  EXPECT_GT(impossible, 0);
}

TEST(RandomLaunches, WithOneWaiterGetAWitnessForEachReportedRace) {
  std::map<Witness::Outcome, int> outcomes;
  for (int seed = 0; seed < oracle::ProgramCount() / 5; ++seed) {
    const oracle::Program program = oracle::RandomProgram(seed, /*one_waiter=*/true);
    const ScriptedLaunch launch = Launched(program, {});
    if (RacesIn(launch.findings()).empty()) continue;
    const auto repeater = schedules::Repeater::Create(launch.group());
    // Two copies can race in two ways, of which one may be possible and the other not.
    std::map<Race, Witness::Outcome> worst;
    for (const Finding& finding : launch.findings()) {
      if (finding.race == nullptr) continue;
      Witness::Outcome& outcome = worst[*RacesIn({finding}).begin()];
      outcome = std::max(outcome, FindWitness(**repeater, *finding.race, nullptr).outcome);
    }
    for (const auto& [race, outcome] : worst) {
      ++outcomes[outcome];
      EXPECT_NE(outcome, Witness::Outcome::kNotFound)
          << seed << testing::PrintToString(race) << Listing(program);
    }
  }
  for (const auto& [outcome, count] : outcomes)
    std::cout << NameOf(outcome) << ": " << count << "\n";
  EXPECT_GT(outcomes[Witness::Outcome::kChangesResult], outcomes[Witness::Outcome::kSameResult]);
}

// If a late copy paid its semaphore before it had moved its bytes, some load would get other data.
TEST(RandomLaunches, WithoutARaceGiveTheSameResultsWhateverIsSlow) {
  int runs = 0;
  for (int seed = 0; seed < oracle::ProgramCount() / 10; ++seed) {
    const oracle::Program program = oracle::RandomProgram(seed, /*one_waiter=*/true);
    if (!oracle::AllRaces(program).empty()) continue;
    const ScriptedLaunch launch = Launched(program, {});
    const auto repeater = schedules::Repeater::Create(launch.group());
    for (const Use& use : UsesIn(program)) {
      schedules::Steering steering(
          {}, schedules::MakeSlowdown({schedules::Brake::Reach::kEverywhere, "memory", use.side}));
      const schedules::Ending ending = (*repeater)->Run(steering, {});
      EXPECT_EQ(ending.kind, schedules::Ending::Kind::kFinished) << seed;
      EXPECT_TRUE(Changes((*repeater)->plain().outputs, ending.outputs).empty())
          << seed << ": " << use.side.site->line << Listing(program);
      ++runs;
    }
  }
  EXPECT_GT(runs, 0);
}

}  // namespace
}  // namespace pallas_sim
