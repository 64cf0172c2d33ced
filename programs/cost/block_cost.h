#pragma once

#include <span>

#include "programs/ir/ir.h"
#include "sim/chip.h"
#include "sim/work.h"

namespace pallas_sim {

// The cost of a straight-line block, in program order, after dead and repeated ops have gone. A
// block ends with its terminator, with a step such as a DMA's start or a wait, or with an op that
// has regions. Of that last op only the issue counts here, not what it starts or waits for.
// Every op has been verified.
Work CostOfBlock(std::span<const ir::Op* const> ops, const Chip& chip, CoreKind core);

}  // namespace pallas_sim
