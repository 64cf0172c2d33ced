// A result that waits for so many cycles, and is made at so many registers a cycle, takes their
// product in registers. Only waits that latencies and order force count: the compiler can put off
// whatever would only wait for a unit.

#include "programs/schedule/spills.h"

#include <array>
#include <cmath>
#include <limits>
#include <span>

namespace pallas_sim::schedule {
namespace {

// A shorter wait is that of an ALU's chain, which the other registers can hold.
constexpr double kShortWait = 32;
constexpr int kEras = 32;
constexpr double kForever = std::numeric_limits<double>::infinity();

// A task's times if each task had units of its own.
struct Life {
  double At(double fraction) const { return std::lerp(begin, end, fraction); }

  double begin = 0;
  double end = 0;
  // It has a long latency, or something that leads to it has.
  bool is_slow = false;
  // The compiler can put it just before its first reader: its slow inputs then wait in its place,
  // and take no more registers than it would.
  bool can_wait = false;
  double first_read = kForever;
  double last_read = 0;
  double end_of_reads = 0;
  // When the first of the result has to be there.
  double birth = 0;
  double spilled_share = 0;
};

std::vector<Life> FindLives(const Tasks& tasks) {
  std::vector<Life> lives(tasks.size());
  for (size_t i = 0; i < tasks.size(); ++i) {
    Life& life = lives[i];
    double slow_registers = 0;
    for (const Need& need : tasks[i].needs) {
      const Life& earlier = lives[need.task];
      if (need.reads_result && earlier.is_slow) {
        slow_registers += std::max(1.0, tasks[need.task].registers * need.share);
      }
      const double first = std::max(need.At(0), 1 / std::max(1.0, tasks[need.task].parts));
      life.begin = std::max(life.begin, earlier.At(first) + need.delay);
      life.end = std::max(life.end, earlier.At(need.At(1)) + need.delay);
    }
    const bool is_quick = tasks[i].latency < kShortWait;
    life.is_slow = !is_quick || slow_registers > 0;
    life.can_wait = is_quick && slow_registers <= tasks[i].registers;
    life.end = std::max(life.end, life.begin + tasks[i].cycles);
  }
  for (size_t i = tasks.size(); i-- > 0;) {
    Life& life = lives[i];
    life.birth = life.begin + tasks[i].latency;
    if (life.can_wait && life.first_read < kForever && life.first_read > life.birth) {
      const double later = life.first_read - life.birth;
      life.begin += later;
      life.birth += later;
      life.end = std::max(life.end + later, life.end_of_reads - (life.last_read - life.first_read));
    }
    for (const Need& need : tasks[i].needs) {
      if (!need.reads_result) continue;
      Life& read = lives[need.task];
      // An MXU takes weights in as they come. For any other reader they have to be made ahead.
      const double ahead = tasks[i].unit == Unit::kMatrix || need.share < 1
                               ? 0
                               : need.At(0) * (read.end - read.begin);
      read.first_read = std::min(read.first_read, life.begin - ahead);
      read.last_read = std::max(read.last_read, life.begin);
      read.end_of_reads = std::max(read.end_of_reads, life.end);
    }
  }
  return lives;
}

// The results with the shortest waits get registers first. Returns whether any is left without.
bool FindSpills(const Tasks& tasks, std::vector<Life>& lives, double registers) {
  const auto wait_of = [&](int i) {
    const bool crosses = tasks[i].is_inherited || tasks[i].is_bequeathed;
    return crosses ? kForever : lives[i].last_read - lives[i].birth;
  };
  std::vector<int> waiting;
  double length = 1;
  for (int i = 0; i < std::ssize(tasks); ++i) {
    length = std::max({length, lives[i].end, lives[i].birth});
    if (tasks[i].registers > 0 && wait_of(i) >= kShortWait) waiting.push_back(i);
  }
  std::ranges::stable_sort(waiting, {}, wait_of);
  std::array<double, kEras + 1> taken = {};
  bool spills = false;
  for (const int i : waiting) {
    Life& life = lives[i];
    const double held =
        tasks[i].registers * std::min(1.0, wait_of(i) / std::max(1.0, life.end - life.begin));
    const auto era = [&](double time) {
      return static_cast<size_t>(std::min(1.0, time / length) * kEras);
    };
    const size_t first = tasks[i].is_inherited ? 0 : era(life.birth);
    const size_t last = tasks[i].is_bequeathed ? kEras : std::max(first, era(life.end_of_reads));
    const std::span<double> eras(&taken[first], last + 1 - first);
    const double kept = std::clamp(registers - std::ranges::max(eras), 0.0, held);
    for (double& count : eras) count += kept;
    life.spilled_share = 1 - kept / held;
    spills |= life.spilled_share > 0;
  }
  return spills;
}

}  // namespace

Tasks WithSpills(Tasks tasks, const Chip::TensorCore& core) {
  std::vector<Life> lives = FindLives(tasks);
  if (!FindSpills(tasks, lives, RegistersForWaits(core))) return tasks;

  Tasks all;
  std::vector<int> places(tasks.size());
  // By task: what a load of its spilled part needs, and the latest load of all of it, with its
  // time.
  std::vector<Need> stored(tasks.size());
  std::vector<std::pair<int, double>> loaded(tasks.size(), {-1, -kForever});
  const auto add = [&](int value, Unit unit, int units, const Need& need) {
    const double ops = tasks[value].registers * lives[value].spilled_share * need.share;
    all.push_back({.unit = unit,
                   .cycles = ops / (units * core.slot_efficiency),
                   .ops = ops,
                   .needs = {need},
                   .parts = tasks[value].parts * need.share,
                   .op = tasks[value].op});
    return static_cast<int>(all.size()) - 1;
  };
  for (int i = 0; i < std::ssize(tasks); ++i) {
    Task task = tasks[i];
    for (Need& need : task.needs) {
      const int value = std::exchange(need.task, places[need.task]);
      const Life& life = lives[value];
      const bool is_late = tasks[value].is_inherited || lives[i].begin - life.birth >= kShortWait;
      if (!need.reads_result || life.spilled_share == 0 || !is_late) continue;
      if (need.share < 1) {
        const Need part = {stored[value].task,  need.from, need.to,
                           stored[value].delay, true,      need.share};
        need.task = add(value, Unit::kLoad, core.vector_loads, part);
        need.from = need.from < need.to ? 0 : 1;
        need.to = 1;
      } else {
        auto& [load, time] = loaded[value];
        if (std::abs(lives[i].begin - time) >= kShortWait) {
          load = add(value, Unit::kLoad, core.vector_loads, stored[value]);
          time = lives[i].begin;
        }
        need.task = load;
      }
      need.delay =
          std::max(0.0, need.delay - tasks[value].latency) + static_cast<double>(core.load_latency);
    }
    places[i] = static_cast<int>(all.size());
    all.push_back(std::move(task));
    stored[i] = {.task = places[i], .delay = tasks[i].latency};
    if (lives[i].spilled_share > 0 && tasks[i].source == Task::Source::kComputed) {
      stored[i] = {.task = add(i, Unit::kStore, core.vector_stores, stored[i]),
                   .delay = static_cast<double>(core.store_latency)};
      all.back().use.spills = std::llround(all.back().ops);
    }
  }
  return all;
}

}  // namespace pallas_sim::schedule
