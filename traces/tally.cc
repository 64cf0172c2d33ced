#include "traces/tally.h"

#include <algorithm>
#include <map>
#include <string_view>

namespace pallas_sim::traces {
namespace {

// Maps are ordered by this, never by address, so that every run lists things alike.
using LineKey = std::pair<std::string_view, int>;

LineKey KeyOf(const Site* site) {
  return site == nullptr ? LineKey() : LineKey(site->file, site->line);
}

template <typename Key, typename Value>
std::vector<Value> ValuesOf(std::map<Key, Value>& map) {
  std::vector<Value> values;
  values.reserve(map.size());
  for (auto& entry : map) values.push_back(std::move(entry.second));
  return values;
}

template <typename Key, typename Value>
std::vector<Value> LongestFirst(std::map<Key, Value>& map) {
  std::vector<Value> values = ValuesOf(map);
  std::ranges::stable_sort(values, std::greater(), &Value::cycles);
  return values;
}

void AddCriticalPath(const std::vector<Step>& steps, const Path& path, Analysis& analysis) {
  std::map<std::tuple<LineKey, Activity, std::string_view>, Analysis::PathEntry> entries;
  // Steps are numbered as the devices happen to come, and so must not decide a rounding.
  constexpr double kFractions = 1024;
  std::array<int64_t, kUnitCount> busy = {};
  const std::vector<int64_t> counts = path.Counts();
  for (size_t i = 0; i < counts.size(); ++i) {
    if (counts[i] == 0) continue;
    const Step& step = steps[i];
    for (size_t unit = 0; unit < kUnitCount; ++unit) {
      busy[unit] += counts[i] * static_cast<int64_t>(step.work.busy[unit] * kFractions);
    }
    for (const Work::Line& line : step.work.lines) {
      if (line.cycles == 0) continue;
      auto [entry, is_new] = entries.try_emplace({KeyOf(line.site), step.activity, step.what});
      if (is_new) entry->second = {step.activity, line.site, step.what};
      entry->second.cycles += counts[i] * line.cycles;
    }
  }
  analysis.critical_path = LongestFirst(entries);
  for (size_t unit = 0; unit < kUnitCount; ++unit) {
    analysis.busy_on_path[unit] = static_cast<double>(busy[unit]) / kFractions;
  }
}

void AddUnitUse(CoreKind kind, const Work& work, double count, Analysis& analysis) {
  const double vector = count * work.busy[static_cast<size_t>(Unit::kVector)];
  (kind == CoreKind::kTensorCore ? analysis.vector_cycles : analysis.subcore_vector_cycles) +=
      vector;
  analysis.matrix_cycles += count * work.busy[static_cast<size_t>(Unit::kMatrix)];
  analysis.useful_matrix_cycles += count * work.useful_matrix_cycles;
}

// Works out each core's lines and stalls, and keeps the worst of each.
class CoreSummer {
 public:
  CoreSummer(const std::vector<Step>& steps, Analysis& analysis)
      : steps_(steps), analysis_(analysis) {}

  void Add(const CoreTally& tally) {
    Analysis::CoreTime time = {.core = tally.core->id};
    Lines lines;
    time.busy = AddBlocks(tally, lines);
    time.stalled = AddWaits(tally, lines);
    time.idle = analysis_.cycles - time.busy - time.stalled;
    analysis_.cores.push_back(time);
    for (const auto& [key, line] : lines) {
      Analysis::Line& worst = LineAt(lines_, line.site);
      if (line.registers.ops > worst.registers.ops) worst.registers = line.registers;
      worst.busy = std::max(worst.busy, line.busy);
      worst.stalled = std::max(worst.stalled, line.stalled);
    }
  }

  void Finish() {
    analysis_.lines = ValuesOf(lines_);
    analysis_.stalls = LongestFirst(stalls_);
  }

 private:
  using Lines = std::map<LineKey, Analysis::Line>;
  using Stalls = std::map<std::pair<LineKey, std::string_view>, Analysis::Stall>;

  static Analysis::Line& LineAt(Lines& lines, const Site* site) {
    return lines.try_emplace(KeyOf(site), Analysis::Line{.site = site}).first->second;
  }

  Cycles AddBlocks(const CoreTally& tally, Lines& lines) {
    Cycles busy = 0;
    for (const CoreTally::Block& block : tally.blocks) {
      const Work& work = steps_[block.step].work;
      busy += block.count * work.cycles;
      AddUnitUse(tally.core->id.kind, work, static_cast<double>(block.count), analysis_);
      for (const Work::Line& line : work.lines) {
        Analysis::Line& sum = LineAt(lines, line.site);
        sum.busy += block.count * line.cycles;
        sum.registers.ops += block.count * line.registers.ops;
        sum.registers.relayouts += block.count * line.registers.relayouts;
        sum.registers.spills += block.count * line.registers.spills;
      }
    }
    return busy;
  }

  Cycles AddWaits(const CoreTally& tally, Lines& lines) {
    Cycles stalled = 0;
    Stalls stalls;
    for (const auto& [key, waits] : tally.waits) {
      const auto& [site, cause_step] = key;
      const Step& cause = steps_[cause_step];
      auto [entry, is_new] = stalls.try_emplace({KeyOf(site), cause.what});
      if (is_new) entry->second = {site, cause.work.lines[0].site, cause.what, tally.core->id};
      entry->second.cycles += waits.cycles;
      entry->second.count += waits.count;
      LineAt(lines, site).stalled += waits.cycles;
      stalled += waits.cycles;
    }
    for (auto& [key, stall] : stalls) {
      auto [worst, is_new] = stalls_.try_emplace(key);
      if (is_new || stall.cycles > worst->second.cycles) worst->second = std::move(stall);
    }
    return stalled;
  }

  const std::vector<Step>& steps_;
  Analysis& analysis_;
  Lines lines_;
  Stalls stalls_;
};

}  // namespace

Analysis Analyze(const LaunchTally& launch, const DeviceTally& device) {
  Analysis analysis = {.name = device.launch.name,
                       .site = device.launch.site,
                       .device = device.launch.device,
                       .cycles = device.launch.end - device.launch.begin};
  const auto hbm_bytes = launch.hbm_bytes_of_device.find(analysis.device);
  if (hbm_bytes != launch.hbm_bytes_of_device.end()) analysis.hbm_bytes = hbm_bytes->second;
  AddCriticalPath(launch.steps, device.cores.front()->path, analysis);

  std::map<CoreId, const CoreTally*> cores;
  for (const auto& tally : device.cores) cores[tally->core->id] = tally.get();
  CoreSummer summer(launch.steps, analysis);
  for (const auto& [id, tally] : cores) summer.Add(*tally);
  summer.Finish();
  return analysis;
}

}  // namespace pallas_sim::traces
