#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "programs/ir/ir.h"
#include "sim/work.h"

// Lays the register ops of straight code out on a core's units. docs/timing-model.md explains the
// model.
namespace pallas_sim::schedule {

// What a task needs of an earlier one. Both go through their registers in order, so a place in
// either is a fraction of it.
struct Need {
  // How far the earlier task must be for this one to get to `progress`.
  double At(double progress) const { return std::min(1.0, from + (to - from) * progress); }

  int task = -1;
  // A reader of the whole result has 0 and 1, and one that needs it all at once has 1 and 1.
  double from = 0;
  double to = 1;
  // The cycles from the earlier task's progress until this one can follow.
  double delay = 0;
  // Otherwise the need only puts the two in order.
  bool reads_result = true;
  // How much of the result it reads.
  double share = 1;
};

// One instruction, on each of so many registers. It stands for them all, whatever their number.
struct Task {
  // How a result that finds no free register comes back.
  enum class Source : uint8_t { kComputed, kInMemory };

  // A task without a unit only joins others, or names a value from other code.
  std::optional<Unit> unit;
  // For this long it fills all units of its kind.
  double cycles = 0;
  // How many instructions those cycles are for.
  double ops = 1;
  // From its last progress until the last of its result is ready.
  double latency = 0;
  absl::InlinedVector<Need, 3> needs;
  // Its result comes in so many parts, which readers can use one by one.
  double parts = 1;
  // The cycles that the whole core loses if all of the task runs while the MXUs do.
  double stall_beside_matrix = 0;

  // The vector registers that its result takes.
  double registers = 0;
  Source source = Source::kComputed;
  // Other code made the result, or will read it.
  bool is_inherited = false;
  bool is_bequeathed = false;

  const ir::Op* op = nullptr;
  RegisterUse use;
};

// A task needs only those before it.
using Tasks = std::vector<Task>;

}  // namespace pallas_sim::schedule
