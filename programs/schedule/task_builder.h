#pragma once

#include <span>
#include <vector>

#include "programs/layout/register_code.h"
#include "programs/schedule/task.h"
#include "sim/chip.h"
#include "sim/core.h"

namespace pallas_sim::schedule {

// What all straight code of one function has in common.
struct FunctionFacts {
  const layout::RegisterCode& code;
  const Chip& chip;
  CoreKind core;
  // By value id, the allocation behind a ref.
  std::span<const int> roots;
  // By step, whether other straight code reads its result.
  std::vector<bool> is_read_elsewhere;
  // For an experiment: the relayouts of this line cost nothing.
  const Site* line_without_relayouts = nullptr;
};

inline bool IsSameLine(const Site* a, const Site* b) {
  return a != nullptr && b != nullptr && a->line == b->line && a->file == b->file;
}

// How often a loop's body is written out before the loop goes round.
struct Rounds {
  int count = 1;
  // The author has promised that they touch different memory.
  bool are_independent = false;
};

struct BuiltTasks {
  Tasks tasks;
  double useful_matrix_cycles = 0;
};

// Turns the steps of straight code into tasks. `loop` is the loop that the code ends, if it does.
BuiltTasks BuildTasks(const FunctionFacts& function, std::span<const int> steps, const ir::Op* loop,
                      Rounds rounds);

}  // namespace pallas_sim::schedule
