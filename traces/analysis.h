#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "sim/core.h"
#include "sim/work.h"

namespace pallas_sim::traces {

// An Activity is what a stretch of the critical path is spent on.
enum class Activity : uint8_t {
  kCompute,
  // This is the fixed cost of a launch or a grid step.
  kOverhead,
  kCopy,
  kRemoteCopy,
  kSignal,
  // Another device was late, or was still in another launch.
  kOtherDevice,
  // This is the time from the launching core's last move until a halt.
  kHalted,
};
inline constexpr size_t kActivityCount = 7;

struct Advice;  // traces/advice/advice.h

// An Analysis says where the time of one launch went, on its slowest device.
struct Analysis {
  struct PathEntry {
    Activity activity = Activity::kCompute;
    const Site* site = nullptr;
    std::string what;
    Cycles cycles = 0;
    bool operator==(const PathEntry&) const = default;
  };

  // A Stall sums the waits of one line for one cause, on the core that they held up longest.
  struct Stall {
    const Site* site = nullptr;
    const Site* cause_site = nullptr;
    std::string cause;
    CoreId core;
    Cycles cycles = 0;
    int64_t count = 0;
    bool operator==(const Stall&) const = default;
  };

  // A core's busy, stalled and idle cycles add up to the launch's cycles.
  struct CoreTime {
    CoreId core;
    Cycles busy = 0;
    Cycles stalled = 0;
    Cycles idle = 0;
    bool operator==(const CoreTime&) const = default;
  };

  // Each figure is that of the core with the most.
  struct Line {
    const Site* site = nullptr;
    Cycles busy = 0;
    Cycles stalled = 0;
    RegisterUse registers;
    bool operator==(const Line&) const = default;
  };

  std::string name;
  const Site* site = nullptr;
  int device = 0;
  Cycles cycles = 0;

  // These are summed over the cores of a kind.
  double matrix_cycles = 0;
  double useful_matrix_cycles = 0;
  double vector_cycles = 0;
  double subcore_vector_cycles = 0;
  int64_t hbm_bytes = 0;

  // The entries are sorted longest first, and their cycles add up to `cycles`.
  std::vector<PathEntry> critical_path;
  // This says how busy each Unit is while the critical path computes.
  std::array<double, kUnitCount> busy_on_path = {};
  // The stalls are sorted longest first.
  std::vector<Stall> stalls;
  std::vector<CoreTime> cores;
  std::vector<Line> lines;

  bool operator==(const Analysis&) const = default;
};

// A LaunchSummary describes one launch on all its devices. Launches that went alike share their
// analysis.
struct LaunchSummary {
  std::shared_ptr<const Analysis> analysis;
  // The slowest device began at `begin`, and the last one to start at `latest_begin`.
  Cycles begin = 0;
  Cycles latest_begin = 0;
  int devices = 0;
  bool halted = false;
  // These are the largest figures of any one device and any one link.
  int64_t peak_vmem_bytes = 0;
  Cycles link_cycles = 0;
  // Its own, or that of an earlier launch of its kernel. Null if none was taken down.
  std::shared_ptr<const Advice> advice;
  int64_t call = 0;
};

}  // namespace pallas_sim::traces
