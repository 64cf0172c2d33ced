#pragma once

#include <optional>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "sim/chip.h"
#include "sim/topology.h"
#include "traces/advice/tape.h"

namespace pallas_sim::traces::advice {

// A change to a tape: where in its core's program each action now stands.
struct Plan {
  // The plan that changes nothing.
  explicit Plan(const Tape& tape);
  bool operator==(const Plan&) const = default;

  // Takes `saved[work]` cycles off each run of each block of code, and returns the sum. It comes
  // before any action is moved.
  Cycles Shorten(const Tape& tape, std::span<const double> saved);

  // By track and action. A copy that is left out is at Moment::End().
  std::vector<std::vector<Moment>> places;
  // By track: for how long it is busy.
  std::vector<Cycles> busy;
};

struct Outcome {
  // On the slowest device.
  Cycles cycles = 0;
  // By the line that waits, summed over the cores.
  absl::flat_hash_map<const Site*, Cycles> stalls;
};

// Times the tape's copies anew, on ports and links of its own. Empty if the plan deadlocks.
std::optional<Outcome> Replay(const Tape& tape, const Plan& plan, const Chip& chip,
                              const Topology& topology);

}  // namespace pallas_sim::traces::advice
