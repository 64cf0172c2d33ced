// Holds the debugger's replays against the live run, and its searches against a plain log of every
// write. These kernels have narrow types, bitcasts, races and undefined data. Those of
// tests/python/test_debugger_random.py have variables and several devices.

#include <gmock/gmock.h>

#include <future>
#include <map>
#include <random>

#include "runtime/debug/live_run.h"
#include "runtime/debug/replay.h"
#include "runtime/debug/scene.h"
#include "runtime/random_kernel.h"

namespace pallas_sim::debug {
namespace {

constexpr std::chrono::milliseconds kPatience{20};

// For each bit of each buffer, the line that wrote it last.
class WriteLog : public Observer {
 public:
  bool WantsAccesses() const override { return true; }
  void OnAccess(const Core& /*core*/, const Access& access) override { Note(access); }
  void OnTransfer(const Core& /*core*/, const Transfer& transfer) override { Note(transfer.write); }

  std::optional<int> LineAt(const Buffer& buffer, int64_t bit) { return LinesOf(buffer)[bit]; }

 private:
  std::vector<std::optional<int>>& LinesOf(const Buffer& buffer) {
    return lines_.try_emplace(&buffer, buffer.bits()).first->second;
  }
  void Note(const Access& access) {
    if (access.kind == AccessKind::kRead) return;
    const auto fill = [&, &lines = LinesOf(*access.buffer)](BitRange run) {
      std::fill(lines.begin() + run.begin, lines.begin() + run.end, access.site->line);
    };
    if (access.view != nullptr) ForEachRun(*access.view, fill);
    std::ranges::for_each(access.runs, fill);
  }

  std::map<const Buffer*, std::vector<std::optional<int>>> lines_;
};

std::vector<DetachedRef> RefsOf(const Scene& scene) {
  std::vector<DetachedRef> refs;
  for (const CoreState& core : scene.Cores()) {
    for (const NamedRef& named : scene.Refs(core.id)) {
      refs.push_back(named.ref);
      if (named.array.has_value()) refs.push_back(*named.array);
    }
  }
  return refs;
}

std::vector<std::string> StateOf(const Cursor& cursor) {
  const Scene scene(cursor);
  std::vector<std::string> state = {std::to_string(scene.Copies().size())};
  for (const CoreState& core : scene.Cores()) {
    state.push_back(testing::PrintToString(std::tuple(core.statement, core.cycle, core.grid_step)));
  }
  for (const SemaphoreState& semaphore : scene.Semaphores()) {
    state.push_back(testing::PrintToString(std::tuple(semaphore.holds, semaphore.under_way)));
  }
  for (const DetachedRef& ref : RefsOf(scene)) {
    const ValueCopy copy = scene.Read(ref);
    state.insert(state.end(), {copy.data, copy.undefined});
  }
  return state;
}

void RunTo(Replay& replay, Goal goal) {
  replay.Resume(std::move(goal));
  std::optional<Stop> stop;
  while (!stop.has_value()) stop = replay.Wait(kPatience);
  ASSERT_EQ(stop->error, "");
}

// Returns how many of the bits that it has asked about were written.
int CheckStop(LiveRun& live, int64_t moment, WriteLog& log, std::mt19937& random) {
  Goal goal{.moment = moment};
  for (const DetachedRef& ref : RefsOf(Scene(live))) {
    if (IsSemaphore(ref.view.type)) continue;
    const auto bit = static_cast<int64_t>(random() % ref.view.bits());
    goal.watches.push_back({ref.buffer, {{bit, bit + 1}}, /*is_exact=*/true});
  }
  // Half of the replays run the program that tells of each op.
  Replay replay(*live.recording(),
                Search{.traced_core = random() % 2 == 0 ? std::optional(CoreId()) : std::nullopt});
  RunTo(replay, goal);
  EXPECT_TRUE(StateOf(replay) == StateOf(live)) << "at moment " << moment;
  std::vector<std::optional<Write>> writes = replay.last_writes();
  writes.resize(goal.watches.size());
  int written = 0;
  for (size_t i = 0; i < writes.size(); ++i) {
    const Watch& watch = goal.watches[i];
    const std::optional<Write>& write = writes[i];
    EXPECT_EQ(write.has_value() ? std::optional(write->site->line) : std::nullopt,
              log.LineAt(*live.Find(watch.buffer.key), watch.bits[0].begin));
    written += write.has_value() ? 1 : 0;
  }
  return written;
}

TEST(Debugger, ReplaysAndSearchesAgreeWithTheLiveRunAndChangeNothing) {
  int written = 0;
  for (int seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(seed);
    const TextKernel kernel = RandomKernel(seed);
    SessionOptions options = {.chip = seed % 2 == 0 ? "v6e" : "v5p"};
    options.engine = {.seed = seed % 5 == 0 ? seed : 0U, .threads = 1 + seed % 3};
    const TextKernel::Outcome plain = kernel.Run(options);

    WriteLog log;
    const auto live = std::make_shared<LiveRun>(kNever);
    live->SetSteered(true);
    options.observers = {&log};
    options.debugged = live;
    auto running = std::async(std::launch::async, [&] { return kernel.Run(options); });
    std::mt19937 random(seed);
    while (running.wait_for(std::chrono::seconds(0)) != std::future_status::ready) {
      const std::optional<Stop> stop = live->Wait(kPatience);
      if (!stop.has_value()) continue;
      if (stop->reason == Stop::Reason::kStatement || stop->reason == Stop::Reason::kRoundEnd)
        written += CheckStop(*live, stop->moment, log, random);
      const auto next = static_cast<int64_t>(stop->moment + 1 + random() % (40 + stop->moment));
      live->Resume({.moment = next, .stops_at_round_ends = true});
    }
    const TextKernel::Outcome debugged = running.get();
    EXPECT_TRUE(debugged.results == plain.results);
    EXPECT_EQ(debugged.findings_json, plain.findings_json);
    EXPECT_EQ(debugged.kernels_json, plain.kernels_json);
  }
  EXPECT_GT(written, 500);
}

}  // namespace
}  // namespace pallas_sim::debug
