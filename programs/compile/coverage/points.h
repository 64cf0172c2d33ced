#pragma once

#include <span>

#include "programs/compile/arguments.h"
#include "programs/compile/coverage/plan.h"

namespace pallas_sim {

// Tells the plan's counters which lines, arms and steps each of them stands for. The functions must
// have been compiled, which verifies them.
void FindCoveragePoints(const KernelContext& context, std::span<const CoreSource> sources);

}  // namespace pallas_sim
