#pragma once

#include <span>

#include "programs/ir/ir.h"
#include "sim/access_times.h"
#include "sim/chip.h"
#include "sim/work.h"

namespace pallas_sim {

// Named scopes cut a block into pieces, so that a timeline can draw them.
struct BlockPiece {
  std::span<const ir::Op* const> ops;
  Work* work = nullptr;
};

// Sets the work of each piece of one block. They share what the block costs as a whole, so naming a
// scope does not change a kernel's time.
void ChargeBlock(std::span<const BlockPiece> pieces, const Chip& chip, CoreKind core);

// Adds the loads and stores of pieces that have been charged. A line keeps its first time.
void TimeAccesses(std::span<const BlockPiece> pieces, AccessTimes& times);

}  // namespace pallas_sim
