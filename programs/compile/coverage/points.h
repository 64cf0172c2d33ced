#pragma once

#include <span>

#include "programs/compile/arguments.h"
#include "programs/compile/coverage/plan.h"

namespace pallas_sim {

// Tells the context's plan of all lines, arms and steps, and how each is counted.
void FindCoveragePoints(const KernelContext& context, std::span<const CoreSource> sources);

}  // namespace pallas_sim
