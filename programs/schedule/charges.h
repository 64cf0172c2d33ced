#pragma once

#include <span>
#include <vector>

#include "programs/layout/register_code.h"
#include "sim/access_times.h"
#include "sim/chip.h"
#include "sim/core.h"
#include "sim/work.h"

namespace pallas_sim::schedule {

// Ops that a core pays for at one time, which is before the last of them takes effect.
struct Piece {
  std::span<const ir::Op* const> ops;
  Work* work = nullptr;
};

// The ops from one branch, loop or scope to the next, which the compiler schedules together. Steps
// and named scopes cut them into pieces, and naming a scope does not change their time.
struct StraightCode {
  std::vector<Piece> pieces;
  // The `scf.for` whose body the code ends, if there is one.
  const ir::Op* loop = nullptr;
};

// Sets the work of each piece of one function. `roots` has the allocation behind each ref, by
// value id.
void Charge(std::span<const StraightCode> function, const layout::RegisterCode& code,
            std::span<const int> roots, const Chip& chip, CoreKind core);

// Adds the loads and stores of code that has been charged. A line keeps its first time.
void TimeAccesses(const StraightCode& code, AccessTimes& times);

}  // namespace pallas_sim::schedule
